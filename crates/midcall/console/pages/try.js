// Tries a saved tool, through the same route as an agent. Opening the page sends nothing.
/** @import { ToolForm } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { get, path } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { callout, heading } from "../parts/basics.js";
import { earlierValues } from "../trial/earlier.js";
import { TrialPanel } from "../trial/panel.js";

/** @param {string[]} places */
function maskedNote(places) {
  const names = places.map((place, index) => [index > 0 && ", ", h("code", {}, place)]);
  return callout("unknown", "Some values are masked in the log, so they are left empty", h("p", {}, names));
}

/** @param {View} view */
export function tryPage(view) {
  /** @type {() => Promise<ToolForm>} */
  const readForm = () => get(path`tools/${view.id}/form`);
  // Read again at each press, since the tool may have become one that changes things.
  const panel = new TrialPanel(view, async () => ({ form: await readForm() }));
  const note = h("div");
  view.once(async () => {
    const form = await readForm();
    const earlier = view.query.like ? await earlierValues(String(view.query.like), form) : null;
    panel.setTool(form, earlier?.values);
    fill(note, earlier && earlier.masked.length > 0 && maskedNote(earlier.masked));
  });
  const about = "The request goes to the real endpoint, in a call of its own.";
  return [
    heading({ title: `Try ${view.id}`, about, parent: { label: view.id, href: path`#/tools/${view.id}` } }),
    note,
    h("div.columns.form-first", {}, panel.form, panel.result),
  ];
}
