// The writes that wait for a person.
//
// No card moves while the page is open, so a click lands on the one that was read: new ones go below, and one that is
// settled stays where it is, as large as it was, and says so.
/** @import { Entry, Page, Unsettled } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { ApiError, get, path } from "../base/api.js";
import { h, keyedList } from "../base/dom.js";
import { caller, plural } from "../base/format.js";
import { invocationHref, statusBadge } from "../invocation/labels.js";
import { settleButtons, whatWasAsked } from "../invocation/settle.js";
import { ending } from "../invocation/story.js";
import { callout, empty, heading } from "../parts/basics.js";

const MOST_LISTED = 100;

/**
 * `left` says why it waits no more: it was settled, a resend has its own card now, or its call was erased.
 * `wasAwaited` says whether midcall was still listening for its answer when it last waited.
 * @typedef {Unsettled & { id: string, wasAwaited: boolean, left?: "settled" | "resent" | "erased" }} Item
 */

/**
 * A late answer can overrule a person who said that nothing happened.
 * @param {Item} item
 */
function isFinal({ left, wasAwaited, invocation }) {
  const mayBeOverruled = wasAwaited && invocation.settled_by === "person" && invocation.status === "error";
  return left === "erased" || (left === "settled" && !mayBeOverruled);
}

/**
 * What became of one that the list no longer has.
 * @param {Item} item
 * @returns {Promise<Item>}
 */
async function afterLeaving(item) {
  try {
    /** @type {Entry} */
    const invocation = await get(path`invocations/${item.id}`);
    return { ...item, invocation, left: invocation.status === "unknown" ? "resent" : "settled" };
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return { ...item, left: "erased" };
    throw error;
  }
}

/**
 * @param {AbortSignal} signal
 * @param {Item} item
 * @param {HTMLElement} [replaced]
 */
function unsettledCard(signal, { invocation, call, left }, replaced) {
  const resent = h("p", {}, "If that is in doubt too, it is listed below.");
  const state = [
    left === "erased" && callout("pending", "Its call has been erased"),
    left === "resent" && callout("pending", "It has been sent again", resent),
    (!left || left === "settled") && ending(invocation, {}, null),
  ];
  const header = h(
    "header",
    {},
    statusBadge(invocation),
    h("h2", {}, h("span.mono", {}, invocation.name), " for ", h("span", {}, caller(call))),
    h("a", { href: invocationHref(call.id, invocation.id) }, "Show in its call"),
  );
  return h(
    "article.card.padded.unsettled",
    { style: { height: replaced ? `${replaced.getBoundingClientRect().height}px` : "" } },
    header,
    h("div.panes", {}, whatWasAsked(invocation), h("div.stack", {}, state)),
    !left && settleButtons(signal, { invocation, call }),
  );
}

/** @param {View} view */
export function unsettledPage(view) {
  const list = h("div.stack");
  const summary = h("p.summary", { role: "status", hidden: true });
  const advice = "A write waits here when it may or may not have taken effect.";
  const nothing = h("div.card", { hidden: true }, empty("ok", "Nothing to settle", advice));
  const showCards = keyedList(list, (/** @type {Item} */ item, replaced) => unsettledCard(view.signal, item, replaced));
  /** @type {Map<string, Item>} */
  const items = new Map();
  view.live(async () => {
    /** @type {Page<Unsettled>} */
    const { data, next_cursor: more } = await get("unsettled", { limit: MOST_LISTED });
    const waiting = new Set(data.map(({ invocation }) => invocation.id));
    for (const item of items.values()) {
      if (waiting.has(item.id) || isFinal(item)) continue;
      const now = await afterLeaving(item);
      // It may only have been pushed off the first page.
      if (!(more && now.left === "resent")) items.set(item.id, now);
    }
    for (const { invocation, call } of data.toReversed()) {
      items.set(invocation.id, { id: invocation.id, invocation, call, wasAwaited: invocation.awaiting_answer });
    }
    showCards([...items.values()]);
    nothing.hidden = items.size > 0;
    summary.hidden = items.size === 0;
    summary.textContent =
      waiting.size > 0 ? `${more ? "Over " : ""}${plural(waiting.size, "write")} to settle` : "Nothing to settle";
  });
  const about = "These writes were sent, but no clear answer came. Look in your own system, then say what happened.";
  return [heading({ title: "To settle", about }), summary, list, nothing];
}
