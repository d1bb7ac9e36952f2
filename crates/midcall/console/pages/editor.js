// Adds or edits a tool. The server checks the text as it is typed, and it can be tried before it is saved.
/** @import { CheckedDraft, Tool } from "../base/types.js" */
/** @import { View } from "../base/view.js" */
import { messageOf, path, post, request } from "../base/api.js";
import { debounced, fill, h } from "../base/dom.js";
import { plural } from "../base/format.js";
import { actionButton, callout, empty, heading } from "../parts/basics.js";
import { textEditor } from "../parts/text-editor.js";
import { TrialPanel } from "../trial/panel.js";
import { readTool } from "./tool.js";

const TYPING_PAUSE_MS = 500;
const STARTER = `name: find_slots
description: Lists the free appointments on one day.
url: https://your-server.invalid/slots
method: GET
parameters:
  type: object
  properties:
    date: {type: string, format: date}
  required: [date]
`;

/**
 * Edits that are not saved, by tool, each with the text that it began from. They may hold secrets, so they are kept in
 * memory only.
 * @type {Map<string, { base: string, text: string }>}
 */
const unsaved = new Map();
addEventListener("sessionchange", () => unsaved.clear());
addEventListener("beforeunload", (event) => unsaved.size > 0 && event.preventDefault());

/**
 * The definition without the fields that are for reading only.
 * @param {Tool} tool
 */
const textOf = (tool) => JSON.stringify({ ...tool, source: undefined, effective_effect: undefined }, null, 2);

class Editor {
  #view;
  #base = "";
  #checkSoon = debounced(() => this.#check().catch(this.#showUnchecked), TYPING_PAUSE_MS);
  #showUnchecked = (/** @type {unknown} */ error) => (this.#state.textContent = `Not checked. ${messageOf(error)}`);
  #text = textEditor("Definition", () => this.#edited());
  #state = h("span.muted", { role: "status" });
  #problem = h("div", { role: "alert" });
  #trial;
  element = h("div");

  /** @param {View} view Its `id` is the tool's name, or empty for a new tool. */
  constructor(view) {
    this.#view = view;
    this.#trial = new TrialPanel(view, async () => {
      const { form, definition } = await this.#check();
      return form && definition && { form, definition };
    });
  }

  /** Shows the saved definition, or the edit of it that was left unsaved. */
  async load() {
    const { id } = this.#view;
    const tool = id ? await readTool(id) : null;
    if (tool?.source === "file") {
      const advice = "It comes from the tools file. Change it there, and midcall reloads it.";
      fill(this.element, h("div.card", {}, empty("tools", "This tool cannot be edited here", advice)));
      return;
    }
    const saved = tool ? textOf(tool) : STARTER;
    const { base, text } = unsaved.get(id) ?? { base: saved, text: saved };
    this.#base = base;
    this.#text.text = text;
    await this.#check();
    const save = actionButton("Save", () => this.#reportingFailure(() => this.#save()));
    const discard = actionButton("Discard changes", () => this.#reportingFailure(() => this.#discard()));
    save.classList.add("primary");
    const help = "YAML or JSON, as in a tools file. A secret that reads *** is kept, unless the URL's origin changes.";
    const actions = h("div.actions", {}, save, discard, this.#state);
    const writing = h(
      "section.card.padded.stack",
      {},
      this.#text.element,
      h("p.help", {}, help),
      this.#problem,
      actions,
    );
    fill(
      this.element,
      h("div.stack", {}, h("div.columns.form-last", {}, writing, this.#trial.form), this.#trial.result),
    );
  }

  #edited() {
    const { text } = this.#text;
    if (text === this.#base) unsaved.delete(this.#view.id);
    else unsaved.set(this.#view.id, { base: this.#base, text });
    this.#state.textContent = "Checking…";
    this.#checkSoon();
  }

  async #check() {
    const { text } = this.#text;
    /** @type {CheckedDraft} */
    const checked = await post("drafts", { text, replaces: this.#view.id || undefined });
    if (text !== this.#text.text) return checked;
    const state = unsaved.has(this.#view.id) ? "No faults. Not saved yet." : "No faults.";
    this.#state.textContent = checked.form ? state : `${plural(checked.faults.length, "fault")} to mend first.`;
    this.#text.showFaults(checked.faults);
    if (checked.form) this.#trial.setTool(checked.form);
    return checked;
  }

  async #save() {
    const { id, signal } = this.#view;
    const { definition, form } = await this.#check();
    if (!definition || !form) return;
    const saved = id ? textOf(await readTool(id)) : this.#base;
    if (saved !== this.#base) {
      this.#base = saved;
      throw new Error("Someone has changed this tool since you began. Save again to replace theirs, or discard yours.");
    }
    await request(id ? "PUT" : "POST", id ? path`tools/${id}` : "tools", { body: definition });
    unsaved.delete(id);
    if (!signal.aborted) location.hash = path`#/tools/${form.name}`;
  }

  async #discard() {
    unsaved.delete(this.#view.id);
    await this.load();
  }

  /** @param {() => Promise<unknown>} act */
  async #reportingFailure(act) {
    try {
      await act();
      fill(this.#problem);
    } catch (error) {
      fill(this.#problem, callout("error", messageOf(error)));
    }
  }
}

/** @param {View} view */
export function editorPage(view) {
  const editor = new Editor(view);
  view.once(() => editor.load());
  const parent = view.id ? { label: view.id, href: path`#/tools/${view.id}` } : { label: "Tools", href: "#/tools" };
  const about = "Calls go on without your changes until you save them.";
  return [heading({ title: view.id ? `Edit ${view.id}` : "Add a tool", about, parent }), editor.element];
}
