// Builds elements. Strings only ever become text nodes, so nobody's text can turn into markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces an element's children. Lists are flattened; null, undefined and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => (child ?? false) !== false));
  return element;
}

/** An HTML element, from a tag with optional classes: `h("p.muted", {}, "text")`. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * A function that makes `parent` show a list of items with ids. It redraws only those that changed, so focus,
 * selected text and open sections survive a refresh. `draw` also gets the element that it replaces.
 */
export function keyedList(parent, draw) {
  let drawn = new Map();
  return (items) => {
    const next = new Map();
    for (const item of items) {
      const state = JSON.stringify(item);
      const old = drawn.get(item.id);
      next.set(item.id, old?.state === state ? old : { state, element: draw(item, old?.element) });
    }
    let refocus = null;
    for (const [id, old] of drawn) {
      if (next.get(id) === old) continue;
      if (old.element.contains(document.activeElement)) refocus = next.get(id)?.element;
      old.element.remove();
    }
    [...next.values()].forEach(({ element }, index) => {
      if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
    });
    refocus?.querySelector("a, summary, [tabindex]")?.focus();
    drawn = next;
  };
}

/** Like `keyedList`, for one value. */
export function slot(parent, draw) {
  const show = keyedList(parent, ({ value }, old) => draw(value, old));
  return (value) => show([{ id: 0, value }]);
}
