// Event deliveries, with their attempts, and the endpoints that they go to.
import { getAll, path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { duration, plural } from "./format.js";
import { icon } from "./icons.js";
import { filters, liveList } from "./list.js";
import { refresh } from "./live.js";
import { badge, callout, code, empty, facts, heading, select, tag, time } from "./parts.js";

const TONES = { delivered: "ok", pending: "pending", failed: "error" };
const STATUSES = [["", "Any status"], ...Object.keys(TONES).map((status) => [status, status])];

function queueButton(label, route) {
  const outcome = h("span.muted", { role: "status" });
  const onclick = async () => {
    outcome.textContent = await post(route).then(
      () => "Queued.",
      (error) => error.message,
    );
    refresh();
  };
  return h("div.actions", {}, h("button", { onclick }, label), outcome);
}

function advice({ http_status: status }) {
  if (!status) return "Check that the endpoint is up and that its address is allowed, then resend.";
  if (status === 401 || status === 403)
    return "Check that the receiver verifies with this endpoint's secret and profile.";
  if (status < 500) return "Check the endpoint's URL, and that it takes a POST and answers 2xx without a redirect.";
  return "Look for this notice's id in the receiver's own log, mend the fault, then resend.";
}

const outcomeOf = (attempt) =>
  attempt.http_status ? `Answered ${attempt.http_status}` : (attempt.error ?? "No answer");

function deliveryCard(delivery, old) {
  const attempts = delivery.attempt_log.toSorted((a, b) => new Date(b.at) - new Date(a.at));
  const failure = delivery.status !== "delivered" && attempts.find(Boolean);
  const stuck = failure && !(failure.http_status >= 200 && failure.http_status < 300);
  const history = attempts.map((one) => [time(one.at), `${outcomeOf(one)} · ${duration(one.duration_ms)}`]);
  return h(
    "details.card.entry",
    { open: old?.open },
    h(
      "summary",
      {},
      badge(TONES[delivery.status], delivery.status),
      h("span.chips", {}, h("b.mono", {}, delivery.type), h("span.muted", {}, delivery.url)),
      h("span.when", {}, h("span", {}, plural(delivery.attempts, "attempt")), time(delivery.created_at)),
      icon("next"),
    ),
    h(
      "div.stack.body",
      {},
      stuck &&
        callout(
          "error",
          outcomeOf(failure),
          h("p", {}, h("b", {}, "What to do: "), advice(failure)),
          delivery.next_attempt_at && h("p", {}, "midcall tries again at ", time(delivery.next_attempt_at), "."),
        ),
      h(
        "div.panes",
        {},
        h("section.pane", {}, h("h3", {}, "Notice"), code(delivery.body)),
        h(
          "section.pane",
          {},
          h("h3", {}, "Latest attempts"),
          history.length > 0 ? facts(history) : h("p.absent", {}, "None yet."),
        ),
      ),
      queueButton("Resend", path`deliveries/${delivery.id}/resend`),
    ),
  );
}

function endpointRow(endpoint) {
  const name = h("span.chips", {}, h("code", {}, endpoint.url), tag(endpoint.profile ?? "standard"));
  return h("div.endpoint", {}, name, queueButton("Send a test", path`webhooks/${endpoint.id}/test`));
}

export function eventsPage(view) {
  const [endpoints, deliveries, list] = [h("div"), h("div.stack"), h("div.timeline")];
  view.once(async () => {
    const all = await getAll("webhooks");
    const urlOf = (id) => all.find((endpoint) => endpoint.id === id)?.url ?? id;
    const nothing =
      all.length > 0
        ? empty("events", "No deliveries yet", "A notice is sent after each invocation. Send a test to see one now.")
        : empty(
            "events",
            "No event endpoints",
            "To be told after each invocation, add one to your tools file.",
            "webhooks:\n  - url: ${EVENTS_URL}\n    secret: ${EVENTS_SECRET}",
          );
    fill(endpoints, all.length > 0 && h("section.card.padded", {}, h("h2", {}, "Endpoints"), all.map(endpointRow)));
    fill(
      deliveries,
      all.length > 0 && filters(view, select({ name: "status", "aria-label": "Status" }, STATUSES, view.query.status)),
      liveList(view, {
        route: "deliveries",
        frame: { body: list, element: list },
        enrich: (items) => items.map((delivery) => ({ ...delivery, url: urlOf(delivery.webhook_id) })),
        draw: deliveryCard,
        nothing,
      }),
    );
  });
  return [
    heading({ title: "Events", about: "The notices that tell your systems what tools did." }),
    endpoints,
    deliveries,
  ];
}
