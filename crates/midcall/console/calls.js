// Calls as they happen, each with the tools it used.
import { get, path } from "./api.js";
import { h } from "./dom.js";
import { caller } from "./format.js";
import { filters, liveList, textFilter } from "./list.js";
import { badge, empty, heading, row, table, time } from "./parts.js";

const COLUMNS = [["Caller"], ["Latest tools", "grow"], ["State", "wide-only"], ["Started", "end"]];
const STEPS_SHOWN = 4;

export const callState = (call) => (call.ended_at ? h("span.muted", {}, "Ended") : h("span.live", {}, "Live"));

/** Adds each call's latest invocations, asking again only for calls that the head of the log shows to have changed. */
function withSteps() {
  let known = new Map();
  let seen = new Set();
  const mark = (entry) => `${entry.id} ${entry.status}`;
  return async (calls) => {
    const { data: head } = await get("invocations", { limit: 25 });
    const news = head.filter((entry) => !seen.has(mark(entry)));
    const overflowed = head.length > 0 && news.length === head.length;
    const stepsOf = async ({ id }) => {
      const steps = known.get(id);
      const running = steps?.some((step) => step.status === "pending");
      if (steps && !running && !overflowed && !news.some((entry) => entry.call_id === id)) return steps;
      const { data } = await get("invocations", { call_id: id, limit: STEPS_SHOWN + 1 });
      return data.map(({ name, status, replayed }) => ({ name, status, replayed })).reverse();
    };
    const enriched = await Promise.all(calls.map(async (call) => ({ ...call, steps: await stepsOf(call) })));
    known = new Map(enriched.map((call) => [call.id, call.steps]));
    seen = new Set(head.map(mark));
    return enriched;
  };
}

function callRow(call) {
  const steps = call.steps?.slice(-STEPS_SHOWN).map(({ name, status, replayed }) => {
    return badge(status, [name, replayed && " (replayed)", h("span.unseen", {}, ` ${status}`)]);
  });
  return row(COLUMNS, [
    [h("a.cover", { href: path`#/calls/${call.id}` }, caller(call)), h("div.detail.mono", {}, call.id)],
    h("div.chips", {}, call.steps?.length > STEPS_SHOWN && "…", steps?.length === 0 ? h("span.muted", {}, "None") : steps),
    callState(call),
    time(call.created_at),
  ]);
}

export function callsPage(view) {
  const { body, element } = table(COLUMNS);
  return [
    heading({ title: "Calls", about: "Every conversation, as it happens." }),
    filters(
      view,
      textFilter(view, "from_number", "From number"),
      textFilter(view, "to_number", "To number"),
      textFilter(view, "agent", "Agent"),
    ),
    liveList(view, {
      route: "calls",
      frame: { body, element: h("div.card.calls", {}, element) },
      draw: callRow,
      enrich: withSteps(),
      nothing: empty("calls", "No calls yet", [
        "A call appears here when your agent starts one. You need no phone to begin: ",
        h("a", { href: "#/tools" }, "try a tool"),
        ".",
      ]),
    }),
  ];
}
