// Where an invocation's time went, attempt by attempt.
/** @import { Attempt, Entry } from "../base/types.js" */
import { h } from "../base/dom.js";
import { duration } from "../base/format.js";

const PHASES = /** @type {const} */ ([
  { phase: "dns", label: "DNS" },
  { phase: "connect", label: "Connect" },
  { phase: "tls", label: "TLS" },
  { phase: "wait", label: "Wait" },
  { phase: "body", label: "Body" },
]);
const SHORTEST_SHOWN_MS = 0.05;

/** @param {Attempt} attempt */
const phasesOf = (attempt) => PHASES.map(({ phase, label }) => ({ phase, label, ms: attempt[`${phase}_ms`] }));

/** @param {Attempt} attempt */
const endOf = (attempt) => phasesOf(attempt).reduce((sum, { ms }) => sum + ms, attempt.start_ms);

/**
 * @param {Attempt} attempt
 * @param {number} index
 * @param {number} total The milliseconds that the whole width stands for.
 */
function attemptRow(attempt, index, total) {
  const share = (/** @type {number} */ ms) => `${(100 * ms) / total}%`;
  const phases = phasesOf(attempt).filter(({ ms }) => ms >= SHORTEST_SHOWN_MS);
  const outcome = String(attempt.http_status ?? "no answer");
  return h(
    "div.attempt",
    {},
    h("span.muted", {}, `Attempt ${index + 1}`),
    h(
      "div.track",
      { "aria-hidden": "true" },
      h("span.lead", { style: { width: share(attempt.start_ms) } }),
      phases.map(({ phase, ms }) => h(`span.phase.${phase}`, { style: { width: share(ms) } })),
    ),
    h(outcome.startsWith("2") ? "span.outcome" : "span.outcome.failed", {}, outcome),
    h(
      "div.legend",
      {},
      index > 0 && h("span", {}, `Began at ${duration(attempt.start_ms)}`),
      phases.map(({ phase, label, ms }) => h("span", {}, h(`i.${phase}`), `${label} ${duration(ms)}`)),
      attempt.reused && h("span", {}, "Warm connection"),
      attempt.error && h("span.failed", {}, attempt.error),
    ),
  );
}

/** @param {Entry} entry */
export function waterfall({ attempt_log: attempts, duration_ms: whole }) {
  const total = Math.max(whole, 0.001, ...attempts.map(endOf));
  return h(
    "div.waterfall",
    {},
    attempts.map((attempt, index) => attemptRow(attempt, index, total)),
  );
}
