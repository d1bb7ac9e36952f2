// Where an invocation's time went, attempt by attempt.
import { h } from "./dom.js";
import { duration } from "./format.js";

const PHASES = [
  ["dns", "DNS"],
  ["connect", "Connect"],
  ["tls", "TLS"],
  ["wait", "Wait"],
  ["body", "Body"],
];
const SHORTEST_SHOWN_MS = 0.05;

const spent = (attempt, phase) => attempt[`${phase}_ms`] ?? 0;
const length = (attempt) => PHASES.reduce((sum, [phase]) => sum + spent(attempt, phase), 0);

function attemptRow(attempt, index, total) {
  const share = (ms) => `${(100 * ms) / total}%`;
  const phases = PHASES.filter(([phase]) => spent(attempt, phase) >= SHORTEST_SHOWN_MS);
  const answered = attempt.http_status >= 200 && attempt.http_status < 300;
  return h(
    "div.attempt",
    {},
    h("span.muted", {}, `Attempt ${index + 1}`),
    h(
      "div.track",
      { "aria-hidden": "true" },
      h("span.lead", { style: { width: share(attempt.start_ms) } }),
      phases.map(([phase]) => h(`span.phase.${phase}`, { style: { width: share(spent(attempt, phase)) } })),
    ),
    h(answered ? "span.outcome" : "span.outcome.failed", {}, attempt.http_status ?? "no answer"),
    h(
      "div.legend",
      {},
      index > 0 && h("span", {}, `Began at ${duration(attempt.start_ms)}`),
      phases.map(([phase, label]) => h("span", {}, h(`i.${phase}`), `${label} ${duration(spent(attempt, phase))}`)),
      attempt.reused && h("span", {}, "Warm connection"),
      attempt.error && h("span.failed", {}, attempt.error),
    ),
  );
}

export function waterfall({ attempt_log: attempts, duration_ms: whole }) {
  const total = Math.max(whole ?? 0, 0.001, ...attempts.map((attempt) => attempt.start_ms + length(attempt)));
  return h(
    "div.waterfall",
    {},
    attempts.map((attempt, index) => attemptRow(attempt, index, total)),
  );
}
