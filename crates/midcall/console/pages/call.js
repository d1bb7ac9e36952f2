// One call: its timeline, its details and its variables.
/** @import { Call, Entry } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { get, path } from "../base/api.js";
import { readCall } from "../base/calls.js";
import { h, slot } from "../base/dom.js";
import { caller, duration } from "../base/format.js";
import { appearance } from "../invocation/labels.js";
import { entriesOf, MOST_SHOWN, timeline } from "../invocation/timeline.js";
import { card, code, empty, facts, heading, time } from "../parts/basics.js";
import { callState } from "./calls.js";

/** @param {Call} call */
function details(call) {
  const variables = Object.entries(call.vars);
  return h(
    "aside.stack",
    {},
    card(
      "Call",
      facts([
        ["State", callState(call)],
        ["Started", time(call.created_at)],
        ["Lasted", call.ended_at && duration(Date.parse(call.ended_at) - Date.parse(call.created_at))],
        ["From", call.from_number],
        ["To", call.to_number],
        ["Site", call.origin_domain],
        ["Channel", `${call.channel}, ${call.direction}`],
        ["Agent", call.agent],
        ["Time zone", call.timezone],
        ["Jurisdiction", call.jurisdiction],
        ["Number", call.number],
      ]),
    ),
    card("Variables now", variables.length > 0 ? facts(variables) : h("p.muted", {}, "None set.")),
    Object.keys(call.metadata).length > 0 && card("Metadata", code(call.metadata)),
  );
}

/** @param {View} view */
export function callPage(view) {
  const chosen = String(view.query.invocation ?? "");
  /** @param {Entry} entry */
  const needsAttention = ({ status, error, verdict }) =>
    appearance(status, error?.code).needsAttention || (verdict !== null && verdict.status !== status);
  const invocations = timeline(view.signal, (entry) => (chosen ? entry.id === chosen : needsAttention(entry)));
  const top = slot((/** @type {string} */ title) =>
    heading({ title, about: h("code", {}, view.id), parent: { label: "Calls", href: "#/calls" } }),
  );
  const side = slot(details);
  const note = slot((/** @type {number} */ shown) => {
    if (shown === 0) return h("div.card", {}, empty("tools", "No tool used", "Invocations appear here as they run."));
    const all = h("a", { href: path`#/log?call_id=${view.id}` }, "The log has them all.");
    return shown >= MOST_SHOWN && h("p.muted", {}, `These are the latest ${MOST_SHOWN} invocations. `, all);
  });
  top.show("Call");
  view.live(async () => {
    const [call, entries] = await Promise.all([readCall(view.id), entriesOf(view.id)]);
    const isChosenOlder = chosen && entries.length >= MOST_SHOWN && !entries.some(({ id }) => id === chosen);
    if (isChosenOlder) entries.unshift(await get(path`invocations/${chosen}`));
    if (view.signal.aborted) return;
    top.show(caller(call));
    side.show(call);
    invocations.show(call, entries);
    note.show(entries.length);
    if (view.state.isLoading) invocations.focus(chosen);
  });
  const main = h("section", { "aria-label": "Timeline" }, invocations.element, note.element);
  return [top.element, h("div.columns", {}, main, side.element)];
}
