// One invocation, from what the model gave to what it was told.
import { path } from "./api.js";
import { h } from "./dom.js";
import { duration, plural } from "./format.js";
import { icon } from "./icons.js";
import { badge, callout, code, facts, tag, time } from "./parts.js";
import { settleButtons } from "./settle.js";
import { waterfall } from "./waterfall.js";

const HEADLINE_LENGTH = 300;
const SETTLED_BY = { person: "settled by a person", late_answer: "settled by a late answer" };

export const invocationHref = (entry, id = entry.id) => path`#/calls/${entry.call_id}?invocation=${id}`;

export function invocationTags(entry) {
  const labels = [
    entry.error?.code,
    entry.replayed && "replayed",
    entry.resend_of && "resent",
    entry.attempts > 1 && plural(entry.attempts, "attempt"),
    entry.truncated && "cut",
    SETTLED_BY[entry.settled_by],
  ];
  return labels.filter(Boolean).map(tag);
}

/** An error's message is written for the model. In doubt, that includes what to say, which a person can skip. */
function headline({ status, error, http_status: answered }) {
  if (status === "unknown") {
    return `This may have taken effect: ${answered ? `the endpoint answered ${answered}` : "no answer came"}.`;
  }
  return error.message.length > HEADLINE_LENGTH ? `${error.message.slice(0, HEADLINE_LENGTH)}…` : error.message;
}

const withCode = (hint) => hint.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

function explanation(entry) {
  const original = entry.replay_of ?? entry.resend_of;
  const link = original && h("a", { href: invocationHref(entry, original) }, "an earlier invocation");
  const next = entry.hint && h("p", {}, h("b", {}, "What to do: "), withCode(entry.hint));
  const settles = entry.status === "unknown" && !entry.replayed;
  return [
    entry.replay_of &&
      callout("ok", "Nothing was sent", h("p", {}, "The model asked again, and got the result of ", link, ".")),
    entry.resend_of &&
      callout("pending", "Sent again", h("p", {}, "It has the body and Idempotency-Key of ", link, ".")),
    entry.error && callout(entry.status, headline(entry), next, settles && settleButtons(entry)),
    !entry.error && next && callout("pending", entry.truncated ? "The output was cut" : "Worth knowing", next),
  ];
}

function pane(title, content, otherwise) {
  return h("section.pane", {}, h("h3", {}, title), content || h("p.absent", {}, otherwise));
}

function requestText({ method, url, headers, body }) {
  const lines = Object.entries(headers).map(([name, value]) => h("span.muted", {}, `\n${name}: ${value}`));
  return code(body ?? "", [h("b", {}, `${method} ${url}`), lines, body ? "\n\n" : null]);
}

function panes(entry) {
  const block = (value) => value !== null && value !== undefined && value !== "" && code(value);
  const variables = Object.entries(entry.vars ?? {});
  if (entry.output === null && entry.status !== "pending") {
    return h("p.absent", {}, "Arguments, requests and responses are not kept, because log_content is false.");
  }
  return h(
    "div.panes",
    {},
    pane("The model gave", block(entry.given_arguments), "No arguments."),
    pane("Arguments as sent", block(entry.arguments), "They were not accepted."),
    !entry.replayed && [
      pane("Request", entry.request && requestText(entry.request), "Nothing was sent."),
      pane(`Response${entry.http_status ? ` · ${entry.http_status}` : ""}`, block(entry.response), "No body came."),
    ],
    pane("The model was told", block(entry.output), "Nothing yet."),
    pane("Variables set", variables.length > 0 && facts(variables), "None."),
  );
}

function body(entry) {
  return h(
    "div.stack.body",
    {},
    explanation(entry),
    entry.attempt_log?.length > 0 && waterfall(entry),
    panes(entry),
    h(
      "footer",
      {},
      h("code.muted", {}, [entry.id, entry.tool_call_id, entry.effect].filter(Boolean).join(" · ")),
      h("a.to-call", { href: invocationHref(entry) }, "Show in its call"),
      entry.effect && h("a", { href: path`#/tools/${entry.name}/try?like=${entry.id}` }, "Try with these arguments"),
    ),
  );
}

/** A line that opens into the whole story, which is drawn only then. */
export function invocationCard(entry, open) {
  const summary = h(
    "summary",
    {},
    badge(entry.status),
    h("span.chips", {}, h("b.mono", {}, entry.name), invocationTags(entry)),
    h(
      "span.when",
      {},
      h("span", {}, `Turn ${entry.turn}`),
      time(entry.created_at),
      h("b", {}, duration(entry.duration_ms)),
    ),
    icon("next"),
  );
  const ontoggle = () => card.open && card.children.length === 1 && card.append(body(entry));
  const card = h("details.card.entry", { open, ontoggle }, summary, open && body(entry));
  return card;
}
