// The tools: how much each is used, how often it fails and how long it takes.
/** @import { Tool, ToolUsage } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { getAll, path, queryString } from "../base/api.js";
import { h, keyedList, slot } from "../base/dom.js";
import { count, duration, percent } from "../base/format.js";
import { empty, heading, table, tag } from "../parts/basics.js";
import { sparkline } from "../parts/chart.js";
import { errorRate, periodPicker, readStats, STATS_EVERY_MS, usageOf, volume } from "../parts/usage.js";

const COLUMNS = [
  { title: "Tool", classes: "grow" },
  { title: "Volume", classes: "wide-only" },
  { title: "Uses", classes: "end" },
  { title: "Errors", classes: "end" },
  { title: "p50", classes: "end wide-only" },
  { title: "p95", classes: "end" },
];

/** @param {Tool} tool */
export const descriptionOf = (tool) => tool.description ?? tool.function?.description;

/** @param {View} view */
export function toolsPage(view) {
  const frame = table(COLUMNS);
  const showRows = keyedList(frame.body, (/** @type {{ id: string, tool: Tool, usage: ToolUsage }} */ row) => {
    const { id, tool, usage } = row;
    const link = h("a.cover.mono", { href: path`#/tools/${id}` + queryString({ hours: view.query.hours }) }, id);
    return frame.row(
      [h("div.chips", {}, link, tag(tool.effective_effect)), h("div.about.wide-only", {}, descriptionOf(tool))],
      sparkline(volume(usage)),
      count(usage.count),
      h(usage.errors > 0 ? "span.failed" : "span", {}, percent(errorRate(usage))),
      duration(usage.p50_ms),
      duration(usage.p95_ms),
    );
  });
  const none = empty(
    "tools",
    "No tools yet",
    "Add one here, or write a starter file and serve it.",
    "midcall init\nmidcall serve --tools tools.yaml",
  );
  const content = slot((/** @type {boolean} */ hasTools) => (hasTools ? frame.element : h("div.card", {}, none)));
  view.live(async () => {
    const listing = /** @type {Promise<Tool[]>} */ (getAll("tools"));
    const [tools, stats] = await Promise.all([listing, readStats(view)]);
    tools.sort((one, other) => one.name.localeCompare(other.name));
    showRows(tools.map((tool) => ({ id: tool.name, tool, usage: usageOf(stats, tool.name) })));
    content.show(tools.length > 0);
  }, STATS_EVERY_MS);
  const actions = [periodPicker(view), h("a.button.primary", { href: "#/new-tool" }, "Add a tool")];
  return [heading({ title: "Tools", about: "Open one to see its charts, or to try it.", actions }), content.element];
}
