// Lets a person say what became of a write whose outcome is unknown. Each question names whose write it is.
/** @import { Entry, Unsettled } from "../base/types.js" */
import { ApiError, get, path, post } from "../base/api.js";
import { h } from "../base/dom.js";
import { caller } from "../base/format.js";
import { isObject } from "../base/json.js";
import { callout, facts, field, tickBox, time } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";

/**
 * What the action asked for, as a list to hold against the business's own system.
 * @param {Entry} entry
 */
export function whatWasAsked(entry) {
  const given = isObject(entry.arguments) ? entry.arguments : {};
  return facts([...Object.entries(given), ...Object.entries(entry.used_vars), ["Sent at", time(entry.created_at)]]);
}

/**
 * @param {Entry} entry
 * @param {{ status: "ok" | "error", output?: string }} verdict
 */
async function settle(entry, verdict) {
  try {
    await post(path`invocations/${entry.id}/settle`, verdict);
  } catch (error) {
    if (!(error instanceof ApiError && error.code === "not_unknown")) throw error;
    /** @type {Entry} */
    const { status } = await get(path`invocations/${entry.id}`);
    if (status === verdict.status) return;
    const outcome = status === "ok" ? "it took effect" : "it did not take effect";
    throw new Error(`This was settled meanwhile: ${outcome}. Your answer was not recorded.`, { cause: error });
  }
}

/**
 * @param {AbortSignal} signal
 * @param {Unsettled} unsettled
 */
function askIfDone(signal, { invocation, call }) {
  const output = h("textarea.mono", { rows: 2 });
  ask({
    signal,
    title: `Did ${invocation.name} take effect for ${caller(call)}?`,
    content: [
      whatWasAsked(invocation),
      h("p", {}, "The record becomes ok, and a model that asks again learns that it is done. This cannot be undone."),
      field("What the endpoint would have answered", output, "Optional. The model is given this as the result."),
    ],
    yes: "Settle as ok",
    act: () => settle(invocation, { status: "ok", output: output.value.trim() || undefined }),
  });
}

/**
 * @param {AbortSignal} signal
 * @param {Unsettled} unsettled
 */
function askIfNotDone(signal, { invocation, call }) {
  const warning = callout(
    "unknown",
    "The endpoint may still be working on it",
    h(
      "p",
      {},
      "midcall is still listening for its answer. If it goes through, and the model asks again, it is done twice.",
    ),
    tickBox(h("input", { type: "checkbox", required: true }), "I am sure that it will not go through"),
  );
  ask({
    signal,
    title: `Did ${invocation.name} change nothing for ${caller(call)}?`,
    content: [
      whatWasAsked(invocation),
      invocation.awaiting_answer && warning,
      h("p", {}, "The record becomes an error, and a model that asks again sends it anew. This cannot be undone."),
    ],
    yes: "Settle as error",
    act: () => settle(invocation, { status: "error" }),
  });
}

/**
 * @param {AbortSignal} signal The page's.
 * @param {Unsettled} unsettled
 */
export function settleButtons(signal, unsettled) {
  return h(
    "div.actions",
    {},
    h("button", { type: "button", onclick: () => askIfDone(signal, unsettled) }, "It took effect"),
    h("button", { type: "button", onclick: () => askIfNotDone(signal, unsettled) }, "It did not"),
  );
}
