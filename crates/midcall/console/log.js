// Invocations across calls: all of them, or the writes that wait for a person.
import { h } from "./dom.js";
import { duration } from "./format.js";
import { invocationCard, invocationHref, invocationTags } from "./invocation.js";
import { filters, liveList, textFilter } from "./list.js";
import { badge, empty, heading, row, select, table, time } from "./parts.js";

const COLUMNS = [["Status"], ["Tool", "grow"], ["Call", "wide-only"], ["Took", "end wide-only"], ["Began", "end"]];
const STATUSES = [["", "Any status"], ...["ok", "error", "unknown", "pending"].map((status) => [status, status])];

function invocationRow(entry) {
  return row(COLUMNS, [
    badge(entry.status),
    h("div.chips", {}, h("a.cover.mono", { href: invocationHref(entry) }, entry.name), invocationTags(entry)),
    h("div.detail.mono", {}, entry.call_id),
    duration(entry.duration_ms),
    time(entry.created_at),
  ]);
}

export function invocationTable(view, fixed) {
  const { body, element } = table(COLUMNS);
  return liveList(view, {
    route: "invocations",
    fixed,
    frame: { body, element: h("div.card", {}, element) },
    draw: invocationRow,
    nothing: empty("log", "No invocations yet", "Each use of a tool is listed here, with its request and its timings."),
  });
}

export function logPage(view) {
  return [
    heading({ title: "Log", about: "Every use of a tool, newest first." }),
    filters(
      view,
      textFilter(view, "name", "Tool"),
      textFilter(view, "call_id", "Call id"),
      select({ name: "status", "aria-label": "Status" }, STATUSES, view.query.status),
    ),
    invocationTable(view),
  ];
}

export function unknownPage(view) {
  const list = h("div.stack");
  return [
    heading({
      title: "To settle",
      about: "These writes were sent, but no clear answer came. Look in your own system, then say what happened.",
    }),
    liveList(view, {
      route: "invocations",
      fixed: { status: "unknown" },
      frame: { body: list, element: list },
      draw: (entry, old) => invocationCard(entry, old?.open ?? true),
      nothing: empty("ok", "Nothing to settle", "A write waits here when it may or may not have taken effect."),
    }),
  ];
}
