// The small pieces that pages are made of.
/** @import { Attributes, Child, Json, Status } from "../base/types.js" */
/** @import { IconName } from "./icons.js" */
import { h } from "../base/dom.js";
import { moment } from "../base/format.js";
import { asText, highlight } from "../base/json.js";
import { icon } from "./icons.js";

/** @param {string} title */
export function setTitle(title) {
  document.title = `${title} · midcall`;
}

/**
 * A page's heading, which needs nothing from the server.
 * @param {{ title: string, about?: Child, parent?: { label: string, href: string }, actions?: Child }} parts
 */
export function heading({ title, about, parent, actions }) {
  setTitle(title);
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      parent && h("a.parent", { href: parent.href }, parent.label, icon("next")),
      h("h1", {}, title),
      about && h("div.muted", {}, about),
    ),
    h("div.actions", {}, actions),
  );
}

/** @type {(tone: Status, label?: Child) => HTMLElement} */
export const badge = (tone, label = tone) => h(`span.badge.${tone}`, {}, icon(tone), label);

/** @param {string} label */
export const tag = (label) => h("span.tag", {}, label);

/** @param {string} text */
export const time = (text) => h("time", { datetime: text, title: text }, moment(text));

/** @type {(title: string, ...content: Child[]) => HTMLElement} */
export const card = (title, ...content) => h("section.card.padded", {}, h("h2", {}, title), content);

/** @type {(title: Child, content: Child, otherwise?: string) => HTMLElement} */
export const pane = (title, content, otherwise) =>
  h("section.pane", {}, h("h3", {}, title), content || h("p.absent", {}, otherwise));

/** @type {(tone: Status, title: string, ...content: Child[]) => HTMLElement} */
export const callout = (tone, title, ...content) =>
  h(`div.callout.${tone}`, {}, icon(tone), h("div", {}, h("strong", {}, title), content));

/** @type {(iconName: IconName, title: string, advice?: Child, example?: string) => HTMLElement} */
export const empty = (iconName, title, advice, example) =>
  h("div.empty", {}, icon(iconName), h("h2", {}, title), h("p.muted", {}, advice), example && code(example));

/**
 * A block of text or of a JSON value, after any `preamble`. It can be scrolled by keyboard.
 * @type {(value: Json, preamble?: Child) => HTMLElement}
 */
export const code = (value, preamble) => h("pre", { tabindex: 0 }, preamble, highlight(asText(value)));

/**
 * A description list of the `[name, value]` pairs that have a value.
 * @param {[Child, Node | Json | undefined][]} pairs
 */
export function facts(pairs) {
  const terms = pairs.map(([name, value = null]) => {
    const isSet = value !== null && value !== "";
    return isSet && [h("dt", {}, name), h("dd", {}, value instanceof Node ? value : asText(value))];
  });
  return h("dl.facts", {}, terms);
}

/** @type {(label: Child, control: HTMLElement, help?: Child) => HTMLElement} */
export const field = (label, control, help) =>
  h("label.field", {}, h("span.label", {}, label), control, help && h("span.help", {}, help));

/** @type {(box: HTMLInputElement, label: string) => HTMLElement} */
export const tickBox = (box, label) => h("label.tick", {}, box, h("span", {}, label));

/**
 * @param {Attributes} attributes
 * @param {{ value: string, label: string }[]} options
 * @param {unknown} [chosen]
 */
export function select(attributes, options, chosen) {
  const choices = options.map(({ value, label }) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, choices);
}

/**
 * A button that does one thing at a time, and takes a double click for one.
 * @param {string} label
 * @param {() => Promise<unknown>} act It reports its own failure.
 */
export function actionButton(label, act) {
  const button = h("button", { type: "button" }, label);
  button.onclick = async (click) => {
    // `disabled` would drop the keyboard's focus.
    if (click.detail > 1 || button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await act().finally(() => (button.ariaDisabled = null));
  };
  return button;
}

/** @typedef {{ title: string, classes?: string }} Column */

/**
 * A table, its body to fill, and a function that makes a row for it.
 * @param {Column[]} columns
 */
export function table(columns) {
  const body = h("tbody");
  const titles = columns.map(({ title, classes }) => h("th", { scope: "col", class: classes }, title));
  /** @type {(cell: Child, index: number) => HTMLElement} */
  const inColumn = (cell, index) => h("td", { class: columns[index].classes }, cell);
  return {
    body,
    element: h("div.card", {}, h("table", {}, h("thead", {}, h("tr", {}, titles)), body)),
    row: (/** @type {Child[]} */ ...cells) => h("tr", {}, cells.map(inColumn)),
  };
}
