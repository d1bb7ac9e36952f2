// Charts over time. Pointing at a step, or moving with the arrow keys, reads out its values.
/** @import { Series } from "../base/types.js" */
import { fill, h, svg } from "../base/dom.js";
import { moment, NONE } from "../base/format.js";

const HEIGHT = 100;

/** @typedef {(value: number) => number} Scale From a value to its distance from the top. */

/**
 * @param {Series} series
 * @param {Scale} y
 */
function bars({ values, tone }, y) {
  return values.map((value, step) => {
    if (!value) return null;
    return svg("rect", { class: tone, x: step + 0.15, width: 0.7, y: y(value), height: HEIGHT - y(value) });
  });
}

/**
 * A line that breaks at steps without a value, and a dot at each value so that a lone one shows.
 * @param {Series} series
 * @param {Scale} y
 */
function line({ values, tone }, y) {
  const points = values.map((value, step) => (value === null ? null : `${step + 0.5} ${y(value)}`));
  const joined = points.map((point, step) => point && `${points[step - 1] ? "L" : "M"}${point}`).join("");
  const dots = points.map((point) => point && `M${point}h0`).join("");
  return [svg("path", { class: tone, d: joined }), svg("path", { class: `${tone} dots`, d: dots })];
}

/**
 * The least of 1, 2, 5, 10, 20… that is at least every value.
 * @param {Series[]} series
 */
function ceiling(series) {
  const most = Math.max(0, ...series.flatMap(({ values }) => values.map(Number))) || 1;
  const power = 10 ** Math.floor(Math.log10(most));
  return [1, 2, 5, 10].map((factor) => factor * power).find((top) => top >= most) ?? most;
}

/**
 * @param {Series[]} series
 * @param {"bars" | "line"} kind
 * @param {number} top
 */
function plot(series, kind, top) {
  /** @type {Scale} */
  const y = (value) => HEIGHT - (HEIGHT * value) / top;
  const marks = series.map((one) => (kind === "bars" ? bars : line)(one, y));
  const viewBox = `0 0 ${series[0].values.length} ${HEIGHT}`;
  return svg("svg", { class: "plot", viewBox, preserveAspectRatio: "none", "aria-hidden": "true" }, marks);
}

/** @param {Series[]} series */
export const sparkline = (series) => h("div.sparkline", {}, plot(series, "bars", ceiling(series)));

/**
 * @param {object} chart
 * @param {string} chart.title
 * @param {"bars" | "line"} chart.kind
 * @param {string[]} chart.starts When each step begins.
 * @param {Series[]} chart.series Each has a value or null for each step.
 * @param {(value: number) => string} chart.format
 */
export function chart({ title, kind, starts, series, format }) {
  const top = ceiling(series);
  const at = (/** @type {number} */ step) => moment(starts[step], { seconds: false });
  const readout = h("div.readout", { "aria-live": "polite" });
  const period = h("span.muted");
  const cursor = h("div.cursor", { style: { width: `${100 / starts.length}%` } });
  /** @type {number | null} */
  let current = null;
  const point = (/** @type {number | null} */ step) => {
    current = step === null ? null : Math.max(0, Math.min(starts.length - 1, step));
    cursor.hidden = current === null;
    cursor.style.left = `${(100 * (current ?? 0)) / starts.length}%`;
    period.textContent = current === null ? "" : `from ${at(current)}`;
    fill(
      readout,
      series.map(({ label, tone, values, overall }) => {
        const value = current === null ? overall : values[current];
        return h("span", {}, h("b", {}, value === null ? NONE : format(value)), label && [h(`i.${tone}`), label]);
      }),
    );
  };
  const area = h(
    "div.area",
    {
      tabindex: 0,
      role: "group",
      "aria-label": `${title} over time. The arrow keys read each step.`,
      onpointermove(/** @type {PointerEvent} */ event) {
        const { left, width } = area.getBoundingClientRect();
        point(Math.floor(((event.clientX - left) / width) * starts.length));
      },
      onpointerleave: () => point(null),
      onblur: () => point(null),
      onkeydown(/** @type {KeyboardEvent} */ event) {
        const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (move) point((current ?? starts.length) + move);
      },
    },
    h("span.top", {}, format(top)),
    cursor,
    plot(series, kind, top),
  );
  point(null);
  const axis = h("div.axis", {}, h("span", {}, at(0)), h("span", {}, "now"));
  return h("figure.card.padded.chart", {}, h("figcaption", {}, h("h2", {}, title), period), readout, area, axis);
}
