// Calls as they happen, each with the tools it used.
/** @import { Brief, Call, CallActivity } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { path } from "../base/api.js";
import { h } from "../base/dom.js";
import { caller, count } from "../base/format.js";
import { appearance } from "../invocation/labels.js";
import { badge, empty, heading, table, time } from "../parts/basics.js";
import { filters, liveList, textFilter } from "../parts/list.js";

const COLUMNS = [
  { title: "Caller" },
  { title: "Tools", classes: "grow" },
  { title: "State", classes: "wide-only" },
  { title: "Started", classes: "end" },
];
const LATEST_SHOWN = 4;
const EARLIER_FAILURES_SHOWN = 3;

/** @param {Call} call */
export const callState = (call) => (call.ended_at ? h("span.muted", {}, "Ended") : h("span.live", {}, "Live"));

/** @param {Brief} brief */
function chip({ name, status, code, replayed }) {
  const { tone, word } = appearance(status, code);
  return badge(tone, [name, replayed && " (replayed)", h("span.unseen", {}, ` ${word}`)]);
}

/**
 * The latest invocations, after the earlier ones that went wrong. Those in doubt are the last to be left out.
 * @param {CallActivity} call
 */
function chips({ invocations, invocation_count: all }) {
  if (all === 0) return h("span.muted", {}, "None");
  const failures = invocations
    .slice(0, -LATEST_SHOWN)
    .filter(({ status, code }) => appearance(status, code).needsAttention)
    .sort((one, other) => Number(other.status === "unknown") - Number(one.status === "unknown"))
    .slice(0, EARLIER_FAILURES_SHOWN);
  const leftOut = all - failures.length - LATEST_SHOWN;
  return [
    failures.map(chip),
    leftOut > 0 && h("span.muted", {}, `${count(leftOut)} more`),
    invocations.slice(-LATEST_SHOWN).map(chip),
  ];
}

/** @param {View} view */
export function callsPage(view) {
  const frame = table(COLUMNS);
  /** @param {CallActivity} call */
  const draw = (call) => {
    const about = call.direction === "outbound" ? `outbound · ${call.id}` : call.id;
    return frame.row(
      [h("a.cover", { href: path`#/calls/${call.id}` }, caller(call)), h("div.detail.mono", {}, about)],
      h("div.chips", {}, chips(call)),
      callState(call),
      time(call.created_at),
    );
  };
  frame.element.classList.add("calls");
  const tryOne = h("a", { href: "#/tools" }, "try a tool");
  return [
    heading({ title: "Calls", about: "Every conversation, as it happens." }),
    filters(
      view,
      textFilter(view, "phone", "Number, or its last digits"),
      textFilter(view, "id", "Call id"),
      textFilter(view, "agent", "Agent"),
    ),
    liveList(view, {
      route: "activity",
      filter: ({ phone, id, agent, cursor }) => ({ phone, id, agent, cursor }),
      frame,
      draw,
      howFiltersMatch: "A number matches whole, or by its last three digits or more. Ids and agents match whole.",
      nothing: empty("calls", "No calls yet", [
        "A call appears here when your agent starts one. You need no phone to begin: ",
        tryOne,
        ".",
      ]),
    }),
  ];
}
