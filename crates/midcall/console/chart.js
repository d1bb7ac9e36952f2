// Charts over time. Pointing at a step, or moving with the arrow keys, reads out its values.
import { fill, h, svg } from "./dom.js";
import { moment, NONE } from "./format.js";

const HEIGHT = 100;

function bars({ values, tone }, y) {
  return values.map((value, step) => {
    return (
      value > 0 && svg("rect", { class: tone, x: step + 0.15, width: 0.7, y: y(value), height: HEIGHT - y(value) })
    );
  });
}

/** A line that breaks at steps without a value, and a dot at each value so that a lone one shows. */
function line({ values, tone }, y) {
  const points = values.map((value, step) => (value === null ? null : `${step + 0.5} ${y(value)}`));
  const joined = points.map((point, step) => point && `${points[step - 1] ? "L" : "M"}${point}`).join("");
  const dots = points.map((point) => point && `M${point}h0`).join("");
  return [svg("path", { class: tone, d: joined }), svg("path", { class: `${tone} dots`, d: dots })];
}

/** The least of 1, 2, 5, 10, 20… that is at least every value. */
function ceiling(series) {
  const most = Math.max(0, ...series.flatMap(({ values }) => values)) || 1;
  const power = 10 ** Math.floor(Math.log10(most));
  return [1, 2, 5, 10].map((factor) => factor * power).find((top) => top >= most);
}

function plot(series, kind, top) {
  const y = (value) => HEIGHT - (HEIGHT * value) / top;
  const marks = series.map((one) => (kind === "bars" ? bars : line)(one, y));
  const viewBox = `0 0 ${series[0].values.length} ${HEIGHT}`;
  return svg("svg", { class: "plot", viewBox, preserveAspectRatio: "none", "aria-hidden": "true" }, marks);
}

export const sparkline = (series) => h("div.sparkline", {}, plot(series, "bars", ceiling(series)));

/** Each of `series` is `{label, tone, values, overall}`, with a value or null for each of `starts`. */
export function chart({ title, kind, starts, series, format }) {
  const top = ceiling(series);
  const at = (step) => moment(starts[step], { seconds: false });
  const readout = h("div.readout", { "aria-live": "polite" });
  const period = h("span.muted");
  const cursor = h("div.cursor", { style: { width: `${100 / starts.length}%` } });
  let current = null;
  const point = (step) => {
    current = step === null ? null : Math.max(0, Math.min(starts.length - 1, step));
    cursor.hidden = current === null;
    cursor.style.left = `${(100 * current) / starts.length}%`;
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
      onpointermove(event) {
        const { left, width } = area.getBoundingClientRect();
        point(Math.floor(((event.clientX - left) / width) * starts.length));
      },
      onpointerleave: () => point(null),
      onblur: () => point(null),
      onkeydown(event) {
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
