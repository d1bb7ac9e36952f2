// Why an invocation ended as it did, what became of it since, and what to do next.
/** @import { Child, Entry, Failure, Relations } from "../base/types.js" */
import { h } from "../base/dom.js";
import { plural } from "../base/format.js";
import { callout, time } from "../parts/basics.js";
import { invocationHref } from "./labels.js";

const HEADLINE_LENGTH = 300;

const GUARDS = {
  after: "another tool has to succeed first",
  at_most: "the tool has been used as often as one call may",
  from: "a value was not among those that were offered",
  rules: "a rule was not met",
  confirm: "the caller could not be asked",
};

/** @param {Child[]} content */
const p = (...content) => h("p", {}, content);

/** @type {(callId: string, id: string, label: string) => Child} */
const link = (callId, id, label) => h("a", { href: invocationHref(callId, id) }, label);

/** @param {string} text */
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {string} text */
const shortened = (text) => (text.length > HEADLINE_LENGTH ? `${text.slice(0, HEADLINE_LENGTH)}…` : text);

/** @param {Entry} entry */
const advice = ({ hint }) => hint && p(h("b", {}, "What to do: "), withCode(hint));

/**
 * Where it came from, if not from the model's plain request.
 * @param {Entry} entry
 * @param {Relations} relations
 */
function origin({ call_id: call, replay_of, resend_of, earlier_call_id, confirms, turn }, { question }) {
  const earlier = earlier_call_id ? "an action in an earlier call" : "an earlier invocation";
  return [
    replay_of &&
      callout(
        "pending",
        "Nothing was sent",
        p("The model asked again, and got the result of ", link(earlier_call_id ?? call, replay_of, earlier), "."),
      ),
    resend_of &&
      callout(
        "pending",
        "Sent again",
        p("It has the body and Idempotency-Key of ", link(call, resend_of, earlier), "."),
      ),
    confirms &&
      callout(
        "pending",
        "The caller had a turn to object",
        question?.say && h("blockquote", {}, question.say),
        p(
          link(call, confirms, "The question"),
          question ? ` was asked in turn ${question.turn}, and the` : " was asked, and the",
          ` model went ahead in turn ${turn}. It was the model that judged the reply.`,
        ),
      ),
  ];
}

/**
 * @param {Entry} entry
 * @param {Failure} failure
 * @param {Relations} relations
 */
function question(entry, { say }, { confirmedBy }) {
  return callout(
    "pending",
    "The caller was to be asked first, so nothing was sent",
    say && h("blockquote", {}, say),
    confirmedBy
      ? p(link(entry.call_id, confirmedBy.id, `The model went ahead in turn ${confirmedBy.turn}`), ".")
      : p("The model has not gone ahead with it."),
  );
}

/**
 * What is known of an action in doubt.
 * @param {Entry} entry
 * @param {Relations} relations
 * @param {Child} buttons
 */
function doubt(entry, { resentAs, lookUps = [] }, buttons) {
  if (entry.replayed) return callout("unknown", "That action is still in doubt", p("Settling it settles this too."));
  if (resentAs) {
    const resend = link(entry.call_id, resentAs, "its resend");
    return callout("unknown", "This may have taken effect", p("It is one action with ", resend, ". Settle that."));
  }
  const cause = entry.http_status ? `the endpoint answered ${entry.http_status}` : "no answer came";
  const finding = lookUps.includes("ok") ? "did not show it, which proves nothing" : "could not be read";
  return callout(
    "unknown",
    entry.error?.code === "partly_done"
      ? "Only some steps are known to be done."
      : `This may have taken effect: ${cause}.`,
    entry.awaiting_answer && p("midcall is still listening, and the endpoint's answer would settle it."),
    lookUps.length > 0 && p(`The business's own system ${finding} (${plural(lookUps.length, "look-up")}).`),
    advice(entry),
    buttons,
  );
}

/**
 * How an action that was in doubt came to be known.
 * @param {Entry} entry
 */
function settlement({ settled_by: by, verdict, status }) {
  const said = verdict && [
    `A person said that it ${verdict.status === "ok" ? "took effect" : "did not take effect"}, at `,
    time(verdict.at),
    ".",
  ];
  if (verdict && verdict.status !== status) {
    return callout(
      "unknown",
      "It took effect after all, and may have been done twice",
      p(said, " The endpoint's own answer came after that."),
      p(h("b", {}, "What to do: "), "Look for a second one, later in this call and in your own system."),
    );
  }
  const how = {
    person: said ?? "A person settled it.",
    late_answer: "The endpoint's answer came late.",
    reconcile: "A look-up found it in the business's own system. The record is under “How it ended”.",
    resend: "It was sent again, and that was answered.",
  };
  return by && callout(status, status === "ok" ? "It took effect" : "It did not take effect", p(how[by]));
}

/**
 * How it stands now.
 * @param {Entry} entry
 * @param {Relations} relations
 * @param {Child} settleButtons
 */
export function ending(entry, relations, settleButtons) {
  const { error, guard, status } = entry;
  if (status === "unknown") return doubt(entry, relations, settleButtons);
  if (entry.settled_by) return settlement(entry);
  if (!error)
    return entry.hint && callout("pending", entry.truncated ? "The output was cut" : "Worth knowing", advice(entry));
  if (error.code === "needs_confirmation") return question(entry, error, relations);
  if (!guard) return callout(status, shortened(error.message), advice(entry));
  return callout(
    status,
    `The guard “${guard}” refused: ${GUARDS[guard]}`,
    p(withCode(shortened(error.message))),
    advice(entry),
  );
}

/**
 * @param {Entry} entry
 * @param {Relations} relations
 * @param {Child} settleButtons Shown only on the one invocation that stands for an action in doubt.
 */
export const story = (entry, relations, settleButtons) => [
  origin(entry, relations),
  ending(entry, relations, settleButtons),
];
