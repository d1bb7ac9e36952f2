// Builds elements. Strings only ever become text nodes, so nobody's text can turn into markup.
/** @import { Attributes, Child, ElementOf } from "./types.js" */

/**
 * @template {HTMLElement | SVGElement} Built
 * @param {Built} element
 * @param {Attributes} attributes
 * @param {Child} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (typeof value === "object") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, children);
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  return child ? [child] : [];
}

/**
 * Replaces an element's children. Lists are flattened; null, undefined and false are left out.
 * @template {Element} Parent
 * @param {Parent} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const node of nodesOf(children)) fragment.append(node);
  element.replaceChildren(fragment);
  return element;
}

/**
 * An HTML element, from a tag with optional classes: `h("p.muted", {}, "text")`.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {Attributes} attributes A function is a listener, as in `onclick`, and an object is the style.
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = build(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
  return /** @type {ElementOf<Selector>} */ (element);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * A function that makes `parent` show a list of items. It redraws only those that changed, so focus, selected text and
 * open sections survive a refresh.
 * @template {{ id: string }} Item
 * @param {Element} parent
 * @param {(item: Item, replaced?: HTMLElement) => HTMLElement} draw
 * @returns {(items: Item[]) => void}
 */
export function keyedList(parent, draw) {
  /** @type {Map<string, { state: string, element: HTMLElement }>} */
  let drawn = new Map();
  return (items) => {
    /** @type {typeof drawn} */
    const next = new Map();
    for (const item of items) {
      const state = JSON.stringify(item);
      const old = drawn.get(item.id);
      next.set(item.id, old?.state === state ? old : { state, element: draw(item, old?.element) });
    }
    let refocus;
    for (const [id, old] of drawn) {
      if (next.get(id) === old) continue;
      if (old.element.contains(document.activeElement)) refocus = next.get(id)?.element;
      old.element.remove();
    }
    [...next.values()].forEach(({ element }, index) => {
      if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
    });
    const focusable = refocus?.querySelector("a, summary, [tabindex]");
    if (focusable instanceof HTMLElement) focusable.focus({ preventScroll: true });
    drawn = next;
  };
}

/**
 * An element that shows one value, and a function that gives it another. It redraws only if that differs.
 * @template Value
 * @param {(value: Value) => Child} draw
 */
export function slot(draw) {
  const element = h("div.slot");
  /** @type {string | undefined} */
  let drawn;
  /** @param {Value} value */
  const show = (value) => {
    const state = JSON.stringify([value]);
    if (state !== drawn) fill(element, draw(value));
    drawn = state;
  };
  return { element, show };
}

/**
 * A function that runs `act` once it has not been called for a moment.
 * @param {() => void} act
 * @param {number} delayMs
 */
export function debounced(act, delayMs) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(act, delayMs);
  };
}
