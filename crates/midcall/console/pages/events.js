// Event deliveries, with their attempts, and the endpoints that they go to.
/** @import { Delivery, DeliveryAttempt, Query, Status, Webhook } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { getAll, messageOf, path, post } from "../base/api.js";
import { fill, h, slot } from "../base/dom.js";
import { duration, plural } from "../base/format.js";
import { refresh } from "../base/view.js";
import { actionButton, badge, callout, code, empty, facts, heading, pane, select, tag, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { filters, liveList } from "../parts/list.js";

const ENDPOINTS_EVERY_MS = 10_000;
const STATUSES = [
  { value: "", label: "Any status" },
  { value: "failing", label: "Failing" },
  { value: "pending", label: "Not delivered yet" },
  { value: "failed", label: "Given up" },
  { value: "delivered", label: "Delivered" },
];

/**
 * To the API, a notice that fails is `pending` for as long as it will be tried again, which is over a day.
 * @param {Query} query
 * @returns {Query}
 */
const filter = ({ status, cursor }) => (status === "failing" ? { failing: "true", cursor } : { status, cursor });

/**
 * @param {string} label
 * @param {string} route
 */
function queueButton(label, route) {
  const outcome = h("span.muted", { role: "status" });
  const queue = async () => {
    outcome.textContent = await post(route).then(() => "Queued.", messageOf);
    refresh();
  };
  return h("div.actions", {}, actionButton(label, queue), outcome);
}

/** @param {DeliveryAttempt} attempt */
function advice({ http_status: status }) {
  if (!status) return "Check that the endpoint is up and that its address is allowed, then resend.";
  if ([401, 403].includes(status)) return "Check that the receiver verifies with this endpoint's secret and profile.";
  if (status < 500) return "Check the endpoint's URL, and that it takes a POST and answers 2xx without a redirect.";
  return "Look for this notice's id in the receiver's own log, mend the fault, then resend.";
}

/** @param {DeliveryAttempt} attempt */
const outcomeOf = ({ http_status: status, error }) => (status ? `Answered ${status}` : (error ?? "No answer"));

/**
 * @param {Delivery} delivery
 * @param {DeliveryAttempt | undefined} failure
 * @returns {{ tone: Status, word: string }}
 */
function appearance({ status }, failure) {
  if (status === "delivered") return { tone: "ok", word: "delivered" };
  if (status === "failed") return { tone: "error", word: "given up" };
  return failure ? { tone: "error", word: "failing" } : { tone: "pending", word: "pending" };
}

/**
 * @param {Delivery} delivery
 * @param {{ url: string, open: boolean }} options
 */
function deliveryCard(delivery, { url, open }) {
  const attempts = delivery.attempt_log.toSorted((one, other) => Date.parse(other.at) - Date.parse(one.at));
  const failure = attempts[0]?.error ? attempts[0] : undefined;
  const { tone, word } = appearance(delivery, failure);
  const history = facts(attempts.map((one) => [time(one.at), `${outcomeOf(one)} · ${duration(one.duration_ms)}`]));
  const summary = h(
    "summary",
    {},
    badge(tone, word),
    h("span.chips", {}, h("b.mono", {}, delivery.type), h("span.muted", {}, url)),
    h("span.when", {}, h("span", {}, plural(delivery.attempts, "attempt")), time(delivery.created_at)),
    icon("next"),
  );
  const body = h(
    "div.stack.body",
    {},
    failure &&
      callout(
        "error",
        outcomeOf(failure),
        h("p", {}, h("b", {}, "What to do: "), advice(failure)),
        delivery.next_attempt_at && h("p", {}, "midcall tries again at ", time(delivery.next_attempt_at), "."),
      ),
    h(
      "div.panes",
      {},
      pane("Notice", code(delivery.body)),
      pane("Latest attempts", attempts.length > 0 && history, "None yet."),
    ),
    queueButton("Resend", path`deliveries/${delivery.id}/resend`),
  );
  return h("details.card.entry", { open }, summary, body);
}

/** @param {Webhook[]} endpoints */
function endpointList(endpoints) {
  if (endpoints.length === 0) {
    const example = "webhooks:\n  - url: ${EVENTS_URL}\n    secret: ${EVENTS_SECRET}";
    const advice = "To be told after each invocation, add one to your tools file.";
    return h("div.card", {}, empty("events", "No event endpoints", advice, example));
  }
  const rows = endpoints.map(({ id, url, profile = "standard" }) => {
    const name = h("span.chips", {}, h("code", {}, url), tag(profile));
    return h("div.endpoint", {}, name, queueButton("Send a test", path`webhooks/${id}/test`));
  });
  return h("section.card.padded", {}, h("h2", {}, "Endpoints"), rows);
}

/** @param {View} view */
export function eventsPage(view) {
  const endpoints = slot(endpointList);
  const deliveries = h("div.stack");
  const list = h("div.timeline");
  /** @type {Webhook[]} */
  let known = [];
  /** @type {(delivery: Delivery, replaced?: HTMLElement) => HTMLElement} */
  const draw = (delivery, replaced) => {
    const url = known.find(({ id }) => id === delivery.webhook_id)?.url ?? delivery.webhook_id;
    return deliveryCard(delivery, { url, open: Boolean(replaced?.hasAttribute("open")) });
  };
  view.live(async () => {
    known = await getAll("webhooks");
    endpoints.show(known);
    if (known.length === 0 || deliveries.firstChild) return;
    const advice = "A notice is sent after each invocation. Send a test to see one now.";
    fill(
      deliveries,
      filters(view, select({ name: "status", "aria-label": "Status" }, STATUSES, view.query.status)),
      liveList(view, {
        route: "deliveries",
        filter,
        frame: { body: list, element: list },
        draw,
        howFiltersMatch: "A notice is failing from its first failed attempt, and is given up after about a day.",
        nothing: empty("events", "No deliveries yet", advice),
      }),
    );
  }, ENDPOINTS_EVERY_MS);
  const about = "The notices that tell your systems what tools did.";
  return [heading({ title: "Events", about }), endpoints.element, deliveries];
}
