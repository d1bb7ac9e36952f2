// The small pieces that pages are made of.
import { h } from "./dom.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";
import { highlight } from "./json.js";

/** A page's heading. `parent` is the `[label, href]` of the page above it. */
export function heading({ title, about, parent, actions }) {
  document.title = `${title} · midcall`;
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      parent && h("a.parent", { href: parent[1] }, parent[0], icon("next")),
      h("h1", {}, title),
      about && h("p.muted", {}, about),
    ),
    h("div.actions", {}, actions),
  );
}

/** `tone` is an invocation's status, which sets the colour and the icon. */
export const badge = (tone, label = tone) => h(`span.badge.${tone}`, {}, icon(tone), label);
export const tag = (label) => h("span.tag", {}, label);
export const time = (text) => h("time", { datetime: text, title: text }, moment(text));
export const card = (title, ...content) => h("section.card.padded", {}, h("h2", {}, title), content);

export function callout(tone, title, ...content) {
  return h(`div.callout.${tone}`, {}, icon(tone), h("div", {}, h("strong", {}, title), content));
}

export function empty(iconName, title, advice, command) {
  return h("div.empty", {}, icon(iconName), h("h2", {}, title), h("p.muted", {}, advice), command && code(command));
}

/** A block of text or of a JSON value, after any `preamble`. It can be scrolled by keyboard. */
export function code(value, preamble) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return h("pre", { tabindex: 0 }, preamble, highlight(text));
}

/** A description list of the `[name, value]` pairs that have a value. */
export function facts(pairs) {
  const set = pairs.filter(([, value]) => value !== null && value !== undefined && value !== "");
  return h(
    "dl.facts",
    {},
    set.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value instanceof Node ? value : String(value))]),
  );
}

export function field(label, control, help) {
  return h("label.field", {}, h("span.label", {}, label), control, help && h("span.help", {}, help));
}

/** A drop-down of `[value, label]` pairs. */
export function select(attributes, options, chosen) {
  return h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/** A table, and its body to fill. A column is `[title, classes]`. */
export function table(columns) {
  const body = h("tbody");
  const titles = columns.map(([title, classes]) => h("th", { scope: "col", class: classes }, title));
  return { body, element: h("table", {}, h("thead", {}, h("tr", {}, titles)), body) };
}

export function row(columns, cells) {
  return h(
    "tr",
    {},
    cells.map((cell, index) => h("td", { class: columns[index][1] }, cell)),
  );
}
