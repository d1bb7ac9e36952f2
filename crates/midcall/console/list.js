// A live list of the API's, a page at a time, with its filters kept in the address.
import { get, queryString } from "./api.js";
import { fill, h, keyedList, slot } from "./dom.js";
import { empty } from "./parts.js";

const PAGE = 25;

function pager(view, next) {
  const to = (cursor) => view.href + queryString({ ...view.query, cursor });
  return h(
    "nav.actions.pager",
    { "aria-label": "Pages" },
    view.query.cursor && h("a.button", { href: to(null) }, "Newest"),
    next && h("a.button", { href: to(next) }, "Older"),
  );
}

/**
 * Shows `route` in `frame.body`, one `draw(item)` each, or `nothing` when the list is empty.
 * `fixed` holds filters that are not the reader's. `enrich` may add to a page's items, which are first drawn without.
 */
export function liveList(view, { route, fixed, frame, draw, nothing, enrich = (items) => items }) {
  const showItems = keyedList(frame.body, draw);
  const content = h("div");
  const footer = h("div");
  const showPager = slot(footer, (next) => pager(view, next));
  const filtered = Object.values(view.query).some(Boolean);
  const whenEmpty = h(
    "div.card",
    {},
    filtered ? empty("log", "Nothing matches", "Filters match whole values.") : nothing,
  );
  view.live(async () => {
    const page = await get(route, { ...view.query, ...fixed, limit: PAGE });
    const first = !content.firstChild;
    showItems(first ? page.data : await enrich(page.data));
    const shown = page.data.length > 0 ? frame.element : whenEmpty;
    if (content.firstChild !== shown) fill(content, shown);
    showPager(page.next_cursor);
    if (first) showItems(await enrich(page.data));
  });
  return [content, footer];
}

export function filters(view, ...controls) {
  const onsubmit = (event) => {
    event.preventDefault();
    const values = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    location.hash = view.href + queryString(Object.fromEntries(values));
  };
  return h("form.filters", { role: "search", onsubmit }, controls, h("button", {}, "Filter"));
}

export function textFilter(view, name, label) {
  return h("input", { type: "search", name, placeholder: label, "aria-label": label, value: view.query[name] });
}
