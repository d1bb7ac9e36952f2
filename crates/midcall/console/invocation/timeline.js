// A call's invocations in order, turn by turn, with steps and look-ups under their parent.
/** @import { Call, Entry, Relations } from "../base/types.js" */
import { getAll } from "../base/api.js";
import { h, keyedList } from "../base/dom.js";
import { invocationCard } from "./card.js";
import { settleButtons } from "./settle.js";
import { story } from "./story.js";

export const MOST_SHOWN = 200;

/** @typedef {{ id: string, turn: number } | { id: string, entry: Entry, relations: Relations, depth: number }} Line */

/**
 * A call's latest invocations, oldest first.
 * @param {string} callId
 */
export async function entriesOf(callId) {
  /** @type {Entry[]} */
  const entries = await getAll("invocations", { call_id: callId }, MOST_SHOWN);
  return entries.reverse();
}

/**
 * A tool with steps sends no request of its own, so whatever is under one that did is a look-up.
 * @param {Entry} parent
 */
const roleUnder = (parent) => (parent.request || parent.attempts > 0 ? "look-up" : "step");

/**
 * @param {Entry} entry
 * @param {Entry[]} entries
 * @returns {Relations}
 */
function relationsOf(entry, entries) {
  const parent = entries.find(({ id }) => id === entry.parent_id);
  const question = entries.find(({ id }) => id === entry.confirms);
  const confirmed = entries.find(({ confirms }) => confirms === entry.id);
  const lookUps = roleUnder(entry) === "look-up" ? entries.filter((other) => other.parent_id === entry.id) : [];
  return {
    role: parent && roleUnder(parent),
    resentAs: entries.findLast((other) => other.resend_of === entry.id)?.id,
    question: question && { turn: question.turn, say: question.error?.say },
    confirmedBy: confirmed && { id: confirmed.id, turn: confirmed.turn },
    lookUps: lookUps.map(({ status }) => status),
  };
}

/**
 * @param {Entry[]} entries
 * @returns {Line[]}
 */
function linesOf(entries) {
  /** @type {(entry: Entry, depth: number) => Line[]} */
  const withChildren = (entry, depth) => [
    { id: entry.id, entry, relations: relationsOf(entry, entries), depth },
    ...entries.filter((child) => child.parent_id === entry.id).flatMap((child) => withChildren(child, depth + 1)),
  ];
  const outermost = entries.filter((entry) => !entries.some(({ id }) => id === entry.parent_id));
  return outermost.flatMap((entry, index) => {
    const beginsTurn = entry.turn !== outermost[index - 1]?.turn;
    return [...(beginsTurn ? [{ id: `turn of ${entry.id}`, turn: entry.turn }] : []), ...withChildren(entry, 0)];
  });
}

/**
 * @param {AbortSignal} signal The page's.
 * @param {(entry: Entry) => boolean} startsOpen
 */
export function timeline(signal, startsOpen) {
  const element = h("div.timeline");
  /** @type {Call} */
  let shownCall;
  /** @type {WeakSet<HTMLElement>} */
  const drawnPending = new WeakSet();
  /** @type {(line: Line, replaced?: HTMLElement) => HTMLElement} */
  const draw = (line, replaced) => {
    if ("turn" in line) return h("h2.turn", {}, `Turn ${line.turn}`);
    const { entry, relations, depth } = line;
    const isFirstResult = !replaced || drawnPending.has(replaced);
    const open = Boolean(replaced?.hasAttribute("open")) || (isFirstResult && startsOpen(entry));
    const buttons = settleButtons(signal, { invocation: entry, call: shownCall });
    const card = invocationCard(entry, { open, relations, story: story(entry, relations, buttons) });
    if (entry.status === "pending") drawnPending.add(card);
    card.classList.toggle("nested", depth > 0);
    card.style.setProperty("--depth", String(depth));
    card.dataset.id = entry.id;
    return card;
  };
  const showLines = keyedList(element, draw);
  return {
    element,
    /**
     * @param {Call} call
     * @param {Entry[]} entries
     */
    show(call, entries) {
      shownCall = call;
      showLines(linesOf(entries));
    },
    clear: () => showLines([]),
    /** @param {string} id */
    focus(id) {
      const card = [...element.querySelectorAll("details")].find(({ dataset }) => dataset.id === id);
      card?.querySelector("summary")?.focus();
    },
  };
}
