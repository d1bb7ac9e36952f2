// An invocation in a few words, the same on every page.
/** @import { Entry, Relations, Status } from "../base/types.js" */
import { path } from "../base/api.js";
import { plural } from "../base/format.js";
import { badge, tag } from "../parts/basics.js";

const SETTLED_BY = {
  person: "settled by a person",
  late_answer: "settled by a late answer",
  reconcile: "settled by a look-up",
  resend: "settled by a resend",
};

/** @type {(callId: string, id: string) => string} */
export const invocationHref = (callId, id) => path`#/calls/${callId}?invocation=${id}`;

/**
 * How a status is shown. A question to the caller is an `error` to the model, but nothing has gone wrong.
 * @param {Status} status
 * @param {string | null | undefined} code
 * @returns {{ tone: Status, word: string, needsAttention: boolean }}
 */
export function appearance(status, code) {
  if (code === "needs_confirmation") return { tone: "pending", word: "asked", needsAttention: false };
  return { tone: status, word: status, needsAttention: status === "error" || status === "unknown" };
}

/** @param {Entry} entry */
export function statusBadge(entry) {
  const { tone, word } = appearance(entry.status, entry.error?.code);
  return badge(tone, word);
}

/**
 * @param {Entry} entry
 * @param {Relations} relations
 */
export function invocationTags(entry, { role } = {}) {
  const labels = [
    role,
    entry.error?.code,
    entry.guard && `guard: ${entry.guard}`,
    entry.confirms && "confirmed",
    entry.replayed && "replayed",
    entry.earlier_call_id && "from an earlier call",
    entry.resend_of && "resent",
    entry.prefetched && "prefetched",
    entry.attempts > 1 && plural(entry.attempts, "attempt"),
    entry.truncated && "cut",
    entry.awaiting_answer && "still listening",
    entry.settled_by && SETTLED_BY[entry.settled_by],
  ];
  return labels.map((label) => label && tag(label));
}
