// One invocation: a line that opens into the whole story.
/** @import { Child, Entry, Relations } from "../base/types.js" */
import { path } from "../base/api.js";
import { h } from "../base/dom.js";
import { duration } from "../base/format.js";
import { time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { invocationTags, statusBadge } from "./labels.js";
import { panes } from "./panes.js";
import { waterfall } from "./waterfall.js";

/** @param {Entry} entry */
function footer({ id, tool_call_id: label, effect, name }) {
  return h(
    "footer",
    {},
    h("code.muted", {}, [id, label, effect].filter(Boolean).join(" · ")),
    effect && h("a.try-again", { href: path`#/tools/${name}/try?like=${id}` }, "Try with these arguments"),
  );
}

/**
 * Its body is drawn only once it is open.
 * @param {Entry} entry
 * @param {{ open: boolean, relations?: Relations, story?: Child }} options
 */
export function invocationCard(entry, { open, relations = {}, story }) {
  const summary = h(
    "summary",
    {},
    statusBadge(entry),
    h("span.chips", {}, h("b.mono", {}, entry.name), invocationTags(entry, relations)),
    h("span.when", {}, time(entry.created_at), h("b", {}, duration(entry.duration_ms))),
    icon("next"),
  );
  const body = () =>
    h("div.stack.body", {}, story, entry.attempts > 0 && waterfall(entry), panes(entry, relations), footer(entry));
  const card = h("details.card.entry", { open }, summary, open && body());
  card.ontoggle = () => card.open && card.children.length === 1 && card.append(body());
  return card;
}
