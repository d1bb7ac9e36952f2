// Fields for an object's properties. A value is sent as it was typed, and one that was not touched as it was given.
/** @import { Json, JsonObject } from "../base/types.js" */
/** @import { Property } from "./schema.js" */
import { h } from "../base/dom.js";
import { asText, isObject, parseJson } from "../base/json.js";
import { field, select, tag } from "../parts/basics.js";

/** @type {Record<string, string>} */
const EXAMPLES = { date: "2030-01-31", "date-time": "2030-01-31T09:30:00Z", time: "09:30", array: "[]", object: "{}" };
const NOTATIONS = [
  { value: "text", label: "text" },
  { value: "json", label: "JSON" },
];

/**
 * `read` gives undefined for a field that is empty.
 * @typedef {{ input: HTMLElement, notation?: HTMLElement, read: () => Json | undefined }} Control
 */

/**
 * @param {Json[]} choices
 * @param {Json | undefined} initial
 * @returns {Control}
 */
function choiceControl(choices, initial) {
  const texts = new Set([...choices, ...(initial === undefined ? [] : [initial])].map((one) => JSON.stringify(one)));
  const options = [...texts].map((value) => ({ value, label: asText(parseJson(value) ?? null) }));
  const input = select({}, [{ value: "", label: "" }, ...options], JSON.stringify(initial));
  return { input, read: () => parseJson(input.value) };
}

/**
 * Where `9.30` could be either text or a number, a menu beside the field says which.
 * @param {Property} property
 * @param {Json | undefined} initial
 * @returns {Control}
 */
function textControl({ name, types, format, example }, initial) {
  const mayBeText = types.length === 0 || types.includes("string");
  const isOnlyText = mayBeText && types.length === 1;
  const startsAsText = initial === undefined ? mayBeText : typeof initial === "string";
  const notation = select({ "aria-label": `How ${name} is read` }, NOTATIONS, startsAsText ? "text" : "json");
  const placeholder = example === undefined ? EXAMPLES[format ?? types[0]] : asText(example);
  const input = h("textarea.mono", { rows: 1, placeholder, spellcheck: "false", autocapitalize: "off" });
  input.value = initial === undefined ? "" : asText(initial);
  // A text area changes line endings.
  const untouched = { text: input.value, notation: notation.value };
  return {
    input,
    notation: mayBeText && !isOnlyText ? notation : undefined,
    read() {
      if (input.value === untouched.text && notation.value === untouched.notation) return initial;
      if (input.value === "") return undefined;
      const isText = isOnlyText || (mayBeText && notation.value === "text");
      const parsed = isText ? undefined : parseJson(input.value);
      // What is not JSON goes as text, and the server says what is wrong with it, as it would to a model.
      return parsed === undefined ? input.value : parsed;
    },
  };
}

/**
 * @param {Property} property
 * @param {Control} control
 */
function propertyField({ name, types, required, description }, { input, notation }) {
  input.id = `field-${Math.random()}`;
  const label = h("label", { for: input.id }, h("code", {}, name));
  const tags = [types.length > 0 && tag(types.join(" or ")), required && tag("required")];
  return h(
    "div.field",
    {},
    h("div.label", {}, label, tags),
    h("div.with-notation", {}, input, notation),
    description && h("span.help", {}, description),
  );
}

/**
 * One field for the values that have none of their own.
 * @param {string} label
 * @param {JsonObject} initial
 */
function othersField(label, initial) {
  const text = Object.keys(initial).length > 0 ? JSON.stringify(initial, null, 2) : "";
  const input = h("textarea.mono", { rows: 2, placeholder: '{"name": "value"}', spellcheck: "false" }, text);
  const typed = () => parseJson(input.value.trim() || "{}");
  input.oninput = () => input.setCustomValidity(isObject(typed()) ? "" : "Write a JSON object.");
  return { element: field(label, input), read: () => [typed()].find(isObject) ?? {} };
}

/**
 * The fields, and a function that reads them. An empty field is left out.
 * @param {{ properties: Property[], isOpen: boolean }} schema
 * @param {JsonObject} initial
 * @param {string} othersLabel
 */
export function schemaForm({ properties, isOpen }, initial, othersLabel) {
  const given = new Map(Object.entries(initial));
  const controls = properties.map((property) => {
    const value = given.get(property.name);
    given.delete(property.name);
    return { property, ...(property.choices ? choiceControl(property.choices, value) : textControl(property, value)) };
  });
  const others = isOpen || given.size > 0 ? othersField(othersLabel, Object.fromEntries(given)) : null;
  return {
    fields: [
      ...controls.map((control) => propertyField(control.property, control)),
      ...(others ? [others.element] : []),
    ],
    /** @returns {JsonObject} */
    read() {
      const values = controls.map(({ property, read }) => [property.name, read()]);
      return { ...others?.read(), ...Object.fromEntries(values.filter(([, value]) => value !== undefined)) };
    },
  };
}
