// What went in and came out, from the model's arguments to what it was told.
/** @import { Entry, Json, Relations, SentRequest } from "../base/types.js" */
import { h } from "../base/dom.js";
import { badge, code, facts, pane } from "../parts/basics.js";

/** @param {Json} value */
const block = (value) => value !== null && value !== "" && code(value);

/** @param {SentRequest} request */
function requestText({ method, url, headers, body }) {
  const lines = Object.entries(headers).map(([name, value]) => h("span.muted", {}, `\n${name}: ${value}`));
  return code(body ?? "", [h("b", {}, `${method} ${url}`), lines, body && "\n\n"]);
}

/**
 * What the model got at the time, and beside it how things ended, if that is not the same.
 * @param {Entry} entry
 * @param {Relations} relations
 */
function results({ told, status, output, prefetched, parent_id: parent }, { role }) {
  if (status === "pending") return pane("The model was told", null, "No result yet.");
  if (parent) return pane(role === "look-up" ? "What the look-up gave" : "What it gave its parent", block(output));
  const ended = pane(["How it ended ", badge(status)], block(output), "Not kept.");
  if (!told) {
    const why = prefetched
      ? "Nothing. midcall made this read ahead of need."
      : "Nothing. It was cancelled, or the agent hung up, before the result could be given.";
    return [pane("The model was told", null, why), ended];
  }
  const differs = told.status !== status || told.output !== output;
  return [
    pane(["The model was told ", differs && badge(told.status)], block(told.output), "Not kept."),
    differs && ended,
  ];
}

/**
 * @param {Entry} entry
 * @param {Relations} relations
 */
export function panes(entry, relations) {
  const { request, http_status: answered } = entry;
  if (entry.output === null && entry.status !== "pending") {
    return [
      h("p.absent", {}, "Arguments, requests and responses are not kept, because log_content is false."),
      entry.told?.status !== entry.status && h("div.panes", {}, results(entry, relations)),
    ];
  }
  const wasKeptBack = entry.status === "error" && entry.attempts === 0;
  const used = Object.entries(entry.used_vars);
  const set = Object.entries(entry.vars);
  return h(
    "div.panes",
    {},
    pane(entry.parent_id ? "It was given" : "The model gave", block(entry.given_arguments), "No arguments."),
    pane(request ? "Arguments as sent" : "Arguments as accepted", block(entry.arguments), "They were not accepted."),
    request && [
      pane(wasKeptBack ? "Request, not sent" : "Request", requestText(request)),
      pane(answered ? `Response · ${answered}` : "Response", block(entry.response), "No body came."),
    ],
    results(entry, relations),
    used.length > 0 && pane("Variables used", facts(used)),
    set.length > 0 && pane("Variables set", facts(set)),
  );
}
