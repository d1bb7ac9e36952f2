// One call: its timeline, its details and its variables.
import { get, getAll, path } from "./api.js";
import { callState } from "./calls.js";
import { h, keyedList, slot } from "./dom.js";
import { caller, duration } from "./format.js";
import { invocationCard } from "./invocation.js";
import { card, code, empty, facts, heading, time } from "./parts.js";

const MOST_SHOWN = 200;

function details(call) {
  const variables = Object.entries(call.vars ?? {});
  return h(
    "aside.stack",
    {},
    card(
      "Call",
      facts([
        ["State", callState(call)],
        ["Started", time(call.created_at)],
        ["Lasted", call.ended_at && duration(new Date(call.ended_at) - new Date(call.created_at))],
        ["From", call.from_number],
        ["To", call.to_number],
        ["Site", call.origin_domain],
        ["Channel", `${call.channel}, ${call.direction}`],
        ["Agent", call.agent],
        ["Jurisdiction", call.jurisdiction],
        ["Number", call.number],
      ]),
    ),
    card("Variables", variables.length > 0 ? facts(variables) : h("p.muted", {}, "None set.")),
    Object.keys(call.metadata ?? {}).length > 0 && card("Metadata", code(call.metadata)),
  );
}

export function callPage(view) {
  const [top, side, timeline, note] = [h("div"), h("div"), h("div.timeline"), h("div")];
  const chosen = view.query.invocation;
  const showTop = slot(top, (title) => heading({ title, about: h("code", {}, view.id), parent: ["Calls", "#/calls"] }));
  const showSide = slot(side, details);
  const showTimeline = keyedList(timeline, (entry, old) => {
    const needsAttention = entry.status === "error" || entry.status === "unknown";
    return invocationCard(entry, old?.open ?? (chosen ? entry.id === chosen : needsAttention));
  });
  const showNote = slot(note, (shown) => {
    if (shown === 0) return h("div.card", {}, empty("tools", "No tool used", "Invocations appear here as they run."));
    const all = h("a", { href: path`#/log?call_id=${view.id}` }, "The log has them all.");
    return h("p.muted", {}, shown >= MOST_SHOWN && [`These are the latest ${MOST_SHOWN} invocations. `, all]);
  });
  let arrived = false;
  view.live(async () => {
    const [call, entries] = await Promise.all([
      get(path`calls/${view.id}`),
      getAll("invocations", { call_id: view.id }, MOST_SHOWN),
    ]);
    if (chosen && !entries.some((entry) => entry.id === chosen)) entries.push(await get(path`invocations/${chosen}`));
    showTop(caller(call));
    showSide(call);
    showTimeline(entries.reverse());
    showNote(entries.length);
    if (chosen && !arrived) timeline.querySelector("[open] > summary")?.focus();
    arrived = true;
  });
  return [top, h("div.columns", {}, h("section", { "aria-label": "Timeline" }, timeline, note), side)];
}
