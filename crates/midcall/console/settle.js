// Lets a person say what became of a write whose outcome is unknown.
import { path, post } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { field } from "./parts.js";

const settle = (entry, body) => post(path`invocations/${entry.id}/settle`, body);

function askIfDone(entry) {
  const output = h("textarea.mono", { rows: 3 });
  ask({
    title: `Did ${entry.name} take effect?`,
    content: [
      h("p", {}, "The record becomes ok, and a model that asks again learns that it is done. This cannot be undone."),
      field("What the endpoint would have answered", output, "Optional. The model is given this as the result."),
    ],
    yes: "Settle as ok",
    act: () => settle(entry, { status: "ok", output: output.value.trim() || undefined }),
  });
}

function askIfNotDone(entry) {
  ask({
    title: `Did ${entry.name} change nothing?`,
    content: h(
      "p",
      {},
      "The record becomes an error, and a model that asks again sends it anew. This cannot be undone.",
    ),
    yes: "Settle as error",
    act: () => settle(entry, { status: "error" }),
  });
}

export function settleButtons(entry) {
  return h(
    "div.actions",
    {},
    h("button", { onclick: () => askIfDone(entry) }, "It took effect"),
    h("button", { onclick: () => askIfNotDone(entry) }, "It did not"),
  );
}
