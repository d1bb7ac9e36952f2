// Tries a tool in a call of its own, through the same route as an agent.
import { get, path, post, request } from "./api.js";
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { invocationCard } from "./invocation.js";
import { callout, code, empty, heading } from "./parts.js";
import { schemaForm } from "./schema-form.js";
import { descriptionOf } from "./tools.js";

const ORIGIN = { metadata: { source: "console" } };
const CALL_FIELDS = ["from_number", "to_number"];

/** What the model sees. Only a call can say, so one is started and erased. */
async function modelSchema(name) {
  const { id } = await post("calls", ORIGIN);
  try {
    const { tools } = await get(path`calls/${id}/tools`, { format: "mcp" });
    return tools.find((tool) => tool.name === name)?.inputSchema ?? {};
  } finally {
    await request("DELETE", path`calls/${id}`);
  }
}

/** Fields for the variables that the definition mentions, and a function that reads them as a new call. */
function callForm(tool, earlier) {
  const mentioned = [...JSON.stringify(tool).matchAll(/\{\{\s*([\w.-]+)/g)].map((match) => match[1]);
  const names = new Set(
    ["from_number", ...mentioned].filter((name) => name !== "call_id" && !name.startsWith("secrets.")),
  );
  const properties = Object.fromEntries([...names].map((name) => [name, { type: "string" }]));
  const known = { ...earlier.vars, from_number: earlier.from_number ?? "", to_number: earlier.to_number ?? "" };
  const { fields, read } = schemaForm({ properties }, known);
  return {
    fields,
    read() {
      const values = Object.entries(read());
      const pick = (builtIn) => Object.fromEntries(values.filter(([name]) => CALL_FIELDS.includes(name) === builtIn));
      return { ...ORIGIN, ...pick(true), vars: pick(false) };
    },
  };
}

/** The log's entry for a result. It may lag the answer a little, and a background tool's stays pending for longer. */
async function finishedEntry({ id }) {
  for (let misses = 0; ;) {
    const entry = await get(path`invocations/${id}`).catch((error) => {
      if (error.status !== 404 || ++misses > 20) throw error;
    });
    if (entry && entry.status !== "pending") return entry;
    await new Promise((resolve) => setTimeout(resolve, entry ? 500 : 100));
  }
}

async function invoke(name, args, call) {
  const { id } = await post("calls", call);
  try {
    return await finishedEntry(await post(path`calls/${id}/invoke`, { name, arguments: args }));
  } finally {
    await post(path`calls/${id}/end`);
  }
}

function tryForm(tool, args, call, result) {
  const send = h("button.primary", {}, "Send");
  const run = async () => {
    send.disabled = true;
    fill(result, h("div.card", {}, empty("pending", "Waiting for the endpoint")));
    await invoke(tool.name, args.read(), call.read()).then(
      (entry) => fill(result, invocationCard(entry, true)),
      (error) => fill(result, callout("error", error.message, h("p", {}, "Look in the log before you send it again."))),
    );
    send.disabled = false;
    result.querySelector("summary")?.focus();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    if (tool.effective_effect === "read") return run();
    return ask({
      title: `Really run ${tool.name}?`,
      content: [h("p", {}, "This tool changes things, and the request goes to its real endpoint."), code(args.read())],
      yes: "Run it",
      act: () => void run(),
    });
  };
  return h(
    "form.card.padded.stack",
    { onsubmit },
    h("h2", {}, "Arguments"),
    args.fields.length > 0 ? args.fields : h("p.muted", {}, "The model gives this tool none."),
    h("h2", {}, "The call's variables"),
    call.fields,
    send,
  );
}

export function tryPage(view) {
  const [top, form] = [h("div"), h("div")];
  const advice = "Send the form to see the request, the response and what the model would be told.";
  const result = h("div", {}, h("div.card", {}, empty("events", "Nothing sent yet", advice)));
  view.once(async () => {
    const { like } = view.query;
    const [tool, earlier] = await Promise.all([get(path`tools/${view.id}`), like && get(path`invocations/${like}`)]);
    const [schema, call] = await Promise.all([modelSchema(view.id), earlier && get(path`calls/${earlier.call_id}`)]);
    const args = schemaForm(schema, Object(earlier?.arguments ?? earlier?.given_arguments));
    fill(
      top,
      heading({ title: `Try ${view.id}`, about: descriptionOf(tool), parent: [view.id, path`#/tools/${view.id}`] }),
    );
    fill(form, tryForm(tool, args, callForm(tool, call ?? {}), result));
  });
  return [top, h("div.columns.form-first", {}, form, result)];
}
