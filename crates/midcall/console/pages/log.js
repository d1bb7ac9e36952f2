// Invocations across calls.
/** @import { Entry } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { h } from "../base/dom.js";
import { duration } from "../base/format.js";
import { invocationHref, invocationTags, statusBadge } from "../invocation/labels.js";
import { empty, heading, select, table, time } from "../parts/basics.js";
import { filters, liveList, textFilter } from "../parts/list.js";

const COLUMNS = [
  { title: "Status" },
  { title: "Tool", classes: "grow" },
  { title: "Call", classes: "wide-only" },
  { title: "Took", classes: "end wide-only" },
  { title: "Began", classes: "end" },
];
const STATUSES = ["", "ok", "error", "unknown", "pending"].map((value) => ({ value, label: value || "Any status" }));

/** What any list of invocations is made of. */
export function invocationTable() {
  const frame = table(COLUMNS);
  /** @param {Entry} entry */
  const draw = (entry) => {
    const link = h("a.cover.mono", { href: invocationHref(entry.call_id, entry.id) }, entry.name);
    return frame.row(
      statusBadge(entry),
      h("div.chips", {}, link, invocationTags(entry)),
      h("div.detail.mono", {}, entry.call_id),
      duration(entry.duration_ms),
      time(entry.created_at),
    );
  };
  const advice = "Each use of a tool is listed here, with its request and its timings.";
  return { route: "invocations", frame, draw, nothing: empty("log", "No invocations yet", advice) };
}

/** @param {View} view */
export function logPage(view) {
  return [
    heading({ title: "Log", about: "Every use of a tool, newest first." }),
    filters(
      view,
      textFilter(view, "name", "Tool"),
      textFilter(view, "call_id", "Call id"),
      select({ name: "status", "aria-label": "Status" }, STATUSES, view.query.status),
    ),
    liveList(view, { ...invocationTable(), howFiltersMatch: "Names and ids match whole." }),
  ];
}
