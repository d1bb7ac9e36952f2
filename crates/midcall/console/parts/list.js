// A live list of the API's, a page at a time, with its filters kept in the address.
/** @import { Child, Page, Query } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { get, queryString } from "../base/api.js";
import { debounced, fill, h, keyedList, slot } from "../base/dom.js";
import { empty } from "./basics.js";

const PAGE = 25;
const TYPING_PAUSE_MS = 250;

/** @param {{ newest: string | null, older: string | null }} links */
function pager({ newest, older }) {
  return h(
    "nav.actions.pager",
    { "aria-label": "Pages" },
    newest && h("a.button", { href: newest }, "Newest"),
    older && h("a.button", { href: older }, "Older"),
  );
}

/**
 * @template {{ id: string }} Item
 * @param {View} view
 * @param {object} list
 * @param {string} list.route
 * @param {(query: Query) => Query} [list.filter] What to ask the API, given what the address says.
 * @param {{ body: HTMLElement, element: HTMLElement }} list.frame The items go in `body`, which is within `element`.
 * @param {(item: Item, replaced?: HTMLElement) => HTMLElement} list.draw
 * @param {Child} list.nothing For a list that is empty without any filter.
 * @param {string} [list.howFiltersMatch] For a list that has filters.
 */
export function liveList(view, { route, filter = (query) => query, frame, draw, nothing, howFiltersMatch }) {
  const showItems = keyedList(frame.body, draw);
  const content = h("div");
  const pages = slot(pager);
  const noItems = h("div.card", {}, nothing);
  const noMatches = h("div.card", {}, empty("log", "Nothing matches", howFiltersMatch));
  let shownFor = view.query;
  view.live(async () => {
    const { query } = view;
    /** @type {Page<Item>} */
    let page;
    try {
      page = await get(route, { ...filter(query), limit: PAGE });
    } catch (error) {
      // What an earlier filter found must not pass for this one's.
      if (shownFor !== query) fill(content);
      throw error;
    }
    const isFiltered = howFiltersMatch && Object.values(query).some(Boolean);
    const whenEmpty = isFiltered ? noMatches : noItems;
    const shown = page.data.length > 0 ? frame.element : whenEmpty;
    showItems(page.data);
    if (content.firstChild !== shown) fill(content, shown);
    const to = (/** @type {string | null} */ cursor) => view.href + queryString({ ...query, cursor });
    pages.show({ newest: query.cursor ? to(null) : null, older: page.next_cursor && to(page.next_cursor) });
    shownFor = query;
  });
  return [content, pages.element];
}

/**
 * Controls that filter the page's list as they are changed.
 * @param {View} view
 * @param {(HTMLInputElement | HTMLSelectElement)[]} controls
 */
export function filters(view, ...controls) {
  const apply = () => view.setQuery(Object.fromEntries(controls.map(({ name, value }) => [name, value.trim()])));
  const form = h("form.filters", { role: "search", oninput: debounced(apply, TYPING_PAUSE_MS) }, controls);
  form.onsubmit = (event) => event.preventDefault();
  return form;
}

/**
 * @param {View} view
 * @param {string} name
 * @param {string} label
 */
export function textFilter(view, name, label) {
  return h("input", { type: "search", name, placeholder: label, "aria-label": label, value: view.query[name] });
}
