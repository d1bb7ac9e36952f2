// Trying a tool: a form for its arguments and variables, and the timeline of the call that it ran in.
/** @import { JsonObject, ToolForm, TrialValues } from "../base/types.js" */
/** @import { Property } from "./schema.js" */
/** @import { View } from "../base/view.js" */
import { messageOf } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { refresh } from "../base/view.js";
import { entriesOf, timeline } from "../invocation/timeline.js";
import { actionButton, callout, code, empty, tickBox } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";
import { TrialCall } from "./call.js";
import { schemaForm } from "./schema-form.js";
import { describe } from "./schema.js";

/** @typedef {{ form: ToolForm, definition?: JsonObject }} Subject A saved tool, or with its `definition` a draft. */

const NUMBERS = ["from_number", "to_number"];

/**
 * The call that was kept open for the next trial, which may be on another page.
 * @type {TrialCall | null}
 */
let kept = null;
addEventListener("sessionchange", () => (kept = null));

/**
 * @param {ToolForm} tool
 * @param {TrialValues} initial
 */
function valueFields(tool, initial) {
  /** @type {(types: string[]) => (name: string) => Property} */
  const ofTypes = (types) => (name) => ({ name, types, choices: null, required: false });
  const numberNames = NUMBERS.filter((name) => name === "from_number" || tool.variables.includes(name));
  const variableNames = tool.variables.filter((name) => !NUMBERS.includes(name));
  const facts = Object.entries(initial.call);
  const given = schemaForm(describe(tool.parameters), initial.arguments, "Other arguments");
  const numbers = schemaForm(
    { properties: numberNames.map(ofTypes(["string"])), isOpen: false },
    Object.fromEntries(facts.filter(([name]) => numberNames.includes(name))),
    "",
  );
  const variables = schemaForm(
    { properties: variableNames.map(ofTypes([])), isOpen: false },
    initial.variables,
    "Other variables",
  );
  const otherFacts = Object.fromEntries(facts.filter(([name]) => !numberNames.includes(name)));
  return {
    ofArguments: given.fields.length > 0 ? given.fields : h("p.muted", {}, "The model gives this tool none."),
    ofCall: [numbers.fields, variables.fields],
    /** @returns {TrialValues} */
    read: () => ({ arguments: given.read(), variables: variables.read(), call: { ...otherFacts, ...numbers.read() } }),
  };
}

export class TrialPanel {
  form = h("form.card.padded.stack", { hidden: true, "aria-label": "Try it" });
  result = h("div.stack", { hidden: true });

  #view;
  #subject;
  #timeline;
  #argumentFields = h("div.stack");
  #callFields = h("div.stack");
  #keptNote = h("div.actions");
  #keep = h("input", { type: "checkbox", checked: kept !== null });
  #send = h("button.primary", {}, "Send");
  #notice = h("div", { "aria-live": "polite" });
  #drawnFor = "";
  /** @type {() => TrialValues} */
  #read = () => ({ arguments: {}, variables: {}, call: {} });
  /** The call that the timeline shows. */
  #call = kept;

  /**
   * @param {View} view
   * @param {() => Promise<Subject | null>} subject What to run, asked at each press. Null if it cannot be run.
   */
  constructor(view, subject) {
    this.#view = view;
    this.#subject = subject;
    this.#timeline = timeline(view.signal, ({ parent_id: parent, status }) => !parent || status !== "ok");
    fill(
      this.form,
      h("h2", {}, "Arguments"),
      this.#argumentFields,
      h("h2", {}, "The call"),
      this.#callFields,
      this.#keptNote,
      tickBox(this.#keep, "Keep the call open, for a tool that needs this one first"),
      this.#send,
    );
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.#submit().catch((error) => fill(this.#notice, callout("error", messageOf(error))));
    };
    const advice = "Send the form to see the request, the response and what the model would be told.";
    fill(this.#notice, !kept && h("div.card", {}, empty("events", "Nothing sent yet", advice)));
    fill(this.result, this.#notice, this.#timeline.element);
    this.#showKeptCall();
    view.signal.addEventListener("abort", () => this.#send.disabled || this.#endUnlessKept());
  }

  /**
   * Shows the fields for this tool. Without `initial`, they keep what has been typed.
   * @param {ToolForm} tool
   * @param {TrialValues} [initial]
   */
  setTool(tool, initial = this.#read()) {
    const state = JSON.stringify(tool);
    if (state === this.#drawnFor) return;
    if (!this.#drawnFor) this.#view.live(() => this.#showResults());
    this.#drawnFor = state;
    const { ofArguments, ofCall, read } = valueFields(tool, initial);
    this.#read = read;
    fill(this.#argumentFields, ofArguments);
    fill(this.#callFields, ofCall);
    this.form.hidden = this.result.hidden = false;
  }

  async #showResults() {
    const call = this.#call;
    if (!call) return;
    const entries = await entriesOf(call.record.id);
    if (call === this.#call) this.#timeline.show(call.record, entries);
  }

  #showKeptCall() {
    const end = async () => {
      await kept?.end();
      kept = null;
      this.#showKeptCall();
    };
    this.#callFields.hidden = kept !== null;
    const note = h("p.muted", {}, "This goes on in the call that was kept open.");
    fill(this.#keptNote, kept && [note, actionButton("End it", end)]);
  }

  async #endUnlessKept() {
    if (this.#call !== kept) await this.#call?.end();
  }

  async #submit() {
    const subject = await this.#subject();
    if (!subject) return;
    const values = this.#read();
    const start = async () => {
      await this.#endUnlessKept();
      // If this trial cannot begin, the last one's result must not pass for its own.
      this.#call = kept;
      this.#timeline.clear();
      return kept ?? TrialCall.start(values);
    };
    if (subject.form.effect === "read") return this.#run(subject, values, start);
    const warning = h("p", {}, "This tool changes things, and the request goes to its real endpoint.");
    ask({
      signal: this.#view.signal,
      title: `Really run ${subject.form.name}?`,
      content: [warning, code(values.arguments)],
      yes: "Run it",
      act: () => void this.#run(subject, values, start),
    });
  }

  /**
   * @param {Subject} subject
   * @param {TrialValues} values
   * @param {() => Promise<TrialCall>} callToUse
   */
  async #run(subject, values, callToUse) {
    if (this.#send.disabled) return;
    this.#send.disabled = true;
    this.#timeline.element.hidden = true;
    fill(this.#notice, h("div.card", {}, empty("pending", "Waiting for the endpoint")));
    let staysOpen = false;
    try {
      const call = (this.#call = await callToUse());
      kept = this.#keep.checked ? call : null;
      const tool = { name: subject.form.name, definition: subject.definition };
      const { status, error } = await call.invoke(tool, values.arguments);
      const isAsking = error?.code === "needs_confirmation";
      // Ending the call would stop a background tool that has yet to send.
      staysOpen = status === "pending" || (isAsking && !this.#view.signal.aborted);
      const agree = () => this.#run(subject, values, async () => call);
      const button = h("div.actions", {}, actionButton("The caller agrees", agree));
      await this.#showResults();
      fill(this.#notice, isAsking && callout("pending", error.say ?? "", button));
    } catch (error) {
      fill(this.#notice, callout("error", messageOf(error), h("p", {}, "Look in the log before you send it again.")));
    }
    if (!staysOpen) await this.#endUnlessKept();
    this.#timeline.element.hidden = this.#send.disabled = false;
    this.#showKeptCall();
    this.result.scrollIntoView({ block: "nearest" });
    refresh();
  }
}
