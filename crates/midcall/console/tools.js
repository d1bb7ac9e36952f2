// The tools: how much each is used, how often it fails and how long it takes.
import { get, getAll, path, queryString } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { h, keyedList, slot } from "./dom.js";
import { count, duration, percent } from "./format.js";
import { icon } from "./icons.js";
import { invocationTable } from "./log.js";
import { code, empty, heading, row, table, tag } from "./parts.js";

const COLUMNS = [
  ["Tool", "grow"],
  ["Volume", "wide-only"],
  ["Uses", "end"],
  ["Errors", "end"],
  ["p50", "end wide-only"],
  ["p95", "end"],
];
const HOURS = ["1", "6", "24", "48"];
const STATS_EVERY_MS = 10_000;
const UNUSED = { count: 0, errors: 0, p50_ms: null, p95_ms: null };

const hoursOf = (view) => view.query.hours ?? "24";
const errorRate = (usage) => (usage.count > 0 ? usage.errors / usage.count : null);
export const descriptionOf = (tool) => tool.description ?? tool.function?.description;

function usageOf(stats, name) {
  return stats.tools.find((tool) => tool.name === name) ?? { ...UNUSED, series: stats.starts.map(() => UNUSED) };
}

function series(usage, label, tone, read) {
  return { label, tone, values: usage.series.map(read), overall: read(usage) };
}

function volume(usage) {
  return [series(usage, "uses", "all", (step) => step.count), series(usage, "failed", "bad", (step) => step.errors)];
}

function periodPicker(view) {
  const links = HOURS.map((hours) => {
    const current = hours === hoursOf(view) ? "true" : null;
    return h("a", { href: view.href + queryString({ hours }), "aria-current": current }, `${hours} h`);
  });
  return h("nav.segments", { "aria-label": "Period" }, links);
}

function toolRow({ id, tool, usage, hours }) {
  const link = h("a.cover.mono", { href: path`#/tools/${id}` + queryString({ hours }) }, id);
  return row(COLUMNS, [
    [h("div.chips", {}, link, tag(tool.effective_effect)), h("div.about.wide-only", {}, descriptionOf(tool))],
    sparkline(volume(usage)),
    count(usage.count),
    h(usage.errors > 0 ? "span.failed" : "span", {}, percent(errorRate(usage))),
    duration(usage.p50_ms),
    duration(usage.p95_ms),
  ]);
}

export function toolsPage(view) {
  const { body, element } = table(COLUMNS);
  const content = h("div");
  const none = empty(
    "tools",
    "No tools yet",
    "Write a starter file and serve it, or add a tool with POST /v1/tools.",
    "midcall init\nmidcall serve --tools tools.yaml",
  );
  const showContent = slot(content, (any) => h("div.card", {}, any ? element : none));
  const showRows = keyedList(body, toolRow);
  view.live(async () => {
    const [tools, stats] = await Promise.all([getAll("tools"), get("stats", { hours: hoursOf(view) })]);
    tools.sort((a, b) => a.name.localeCompare(b.name));
    showRows(tools.map((tool) => ({ id: tool.name, tool, usage: usageOf(stats, tool.name), hours: view.query.hours })));
    showContent(tools.length > 0);
  }, STATS_EVERY_MS);
  return [
    heading({ title: "Tools", about: "Open one to see its charts, or to try it.", actions: periodPicker(view) }),
    content,
  ];
}

function charts({ starts, usage }) {
  const latency = [
    series(usage, "p50", "all", (step) => step.p50_ms),
    series(usage, "p95", "slow", (step) => step.p95_ms),
  ];
  return h(
    "div.charts",
    {},
    chart({ title: "Volume", kind: "bars", starts, series: volume(usage), format: count }),
    chart({
      title: "Error rate",
      kind: "line",
      starts,
      series: [series(usage, null, "bad", errorRate)],
      format: percent,
    }),
    chart({ title: "Latency", kind: "line", starts, series: latency, format: duration }),
  );
}

export function toolPage(view) {
  const [top, figures, definition] = [h("div"), h("div"), h("div.body")];
  const showTop = slot(top, (about) => {
    const actions = [periodPicker(view), h("a.button.primary", { href: `${view.href}/try` }, "Try it")];
    return heading({ title: view.id, about, parent: ["Tools", "#/tools"], actions });
  });
  const showCharts = slot(figures, charts);
  const showDefinition = slot(definition, (tool) => code(tool));
  view.live(async () => {
    const [tool, stats] = await Promise.all([get(path`tools/${view.id}`), get("stats", { hours: hoursOf(view) })]);
    showTop(descriptionOf(tool));
    showCharts({ starts: stats.starts, usage: usageOf(stats, view.id) });
    showDefinition(tool);
  }, STATS_EVERY_MS);
  return [
    top,
    figures,
    h("details.card.entry", {}, h("summary", {}, h("b.chips", {}, "Definition"), icon("next")), definition),
    h("h2", {}, "Latest invocations"),
    invocationTable({ ...view, query: { cursor: view.query.cursor } }, { name: view.id }),
  ];
}
