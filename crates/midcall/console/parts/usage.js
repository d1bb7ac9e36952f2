// A tool's figures, as the list of tools and a tool's own page both show them.
/** @import { Series, Stats, ToolUsage, Usage } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { get, queryString } from "../base/api.js";
import { h } from "../base/dom.js";

const HOURS = ["1", "6", "24", "48"];
const UNUSED = { count: 0, errors: 0, p50_ms: null, p95_ms: null };
export const STATS_EVERY_MS = 10_000;

/** @param {View} view */
const hoursOf = (view) => view.query.hours ?? "24";

/** @type {(view: View) => Promise<Stats>} */
export const readStats = (view) => get("stats", { hours: hoursOf(view) });

/** @param {Usage} usage */
export const errorRate = ({ count, errors }) => (count > 0 ? errors / count : null);

/** @type {(stats: Stats, name: string) => ToolUsage} */
export const usageOf = (stats, name) =>
  stats.tools.find((tool) => tool.name === name) ?? { ...UNUSED, series: stats.starts.map(() => UNUSED) };

/** @type {(usage: ToolUsage, label: string | null, tone: string, read: (step: Usage) => number | null) => Series} */
export const series = (usage, label, tone, read) => ({
  label,
  tone,
  values: usage.series.map(read),
  overall: read(usage),
});

/** @param {ToolUsage} usage */
export const volume = (usage) => [
  series(usage, "uses", "all", (step) => step.count),
  series(usage, "failed", "bad", (step) => step.errors),
];

/** @param {View} view */
export function periodPicker(view) {
  const links = HOURS.map((hours) => {
    const current = hours === hoursOf(view) ? "true" : null;
    return h("a", { href: view.href + queryString({ hours }), "aria-current": current }, `${hours} h`);
  });
  return h("nav.segments", { "aria-label": "Period" }, links);
}
