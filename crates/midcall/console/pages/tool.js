// One tool: its charts, its definition and its latest invocations.
/** @import { Tool, ToolUsage } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { get, path } from "../base/api.js";
import { h, slot } from "../base/dom.js";
import { count, duration, percent } from "../base/format.js";
import { code, heading } from "../parts/basics.js";
import { chart } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { liveList } from "../parts/list.js";
import { errorRate, periodPicker, readStats, series, STATS_EVERY_MS, usageOf, volume } from "../parts/usage.js";
import { invocationTable } from "./log.js";
import { descriptionOf } from "./tools.js";

/** @type {(name: string) => Promise<Tool>} */
export const readTool = (name) => get(path`tools/${name}`);

/** @param {{ starts: string[], usage: ToolUsage }} figures */
function charts({ starts, usage }) {
  const failures = [series(usage, null, "bad", errorRate)];
  const latency = [
    series(usage, "p50", "all", (step) => step.p50_ms),
    series(usage, "p95", "slow", (step) => step.p95_ms),
  ];
  return h(
    "div.charts",
    {},
    chart({ title: "Volume", kind: "bars", starts, series: volume(usage), format: count }),
    chart({ title: "Error rate", kind: "line", starts, series: failures, format: percent }),
    chart({ title: "Latency of what was sent", kind: "line", starts, series: latency, format: duration }),
  );
}

/** @param {Tool} tool */
function definition(tool) {
  const origin = tool.source === "file" && h("span.muted", {}, "From the tools file, so it is changed there");
  const summary = h("summary", {}, h("span.chips", {}, h("b", {}, "Definition"), origin), icon("next"));
  return h("details.card.entry", {}, summary, h("div.body", {}, code(tool)));
}

/** @param {View} view */
export function toolPage(view) {
  const about = slot(descriptionOf);
  const actions = slot((/** @type {Tool} */ { source }) =>
    h(
      "div.actions",
      {},
      periodPicker(view),
      source === "api" && h("a.button", { href: `${view.href}/edit` }, "Edit"),
      h("a.button.primary", { href: `${view.href}/try` }, "Try it"),
    ),
  );
  const figures = slot(charts);
  const written = slot(definition);
  view.live(async () => {
    const [tool, stats] = await Promise.all([readTool(view.id), readStats(view)]);
    for (const part of [about, actions, written]) part.show(tool);
    figures.show({ starts: stats.starts, usage: usageOf(stats, view.id) });
  }, STATS_EVERY_MS);
  const parent = { label: "Tools", href: "#/tools" };
  return [
    heading({ title: view.id, about: about.element, parent, actions: actions.element }),
    figures.element,
    written.element,
    h("h2", {}, "Latest invocations"),
    liveList(view, { ...invocationTable(), filter: ({ cursor }) => ({ name: view.id, cursor }) }),
  ];
}
