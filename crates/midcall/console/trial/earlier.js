// The values with which to make an earlier invocation's request again.
/** @import { Entry, Json, JsonObject, ToolForm, TrialValues } from "../base/types.js" */
import { get, path } from "../base/api.js";
import { readCall } from "../base/calls.js";
import { isObject, parseJson } from "../base/json.js";

const MASK = "***";

/** Where each profile that sends all of a call's variables puts them in its body. */
const VARIABLES_IN_BODY = [
  ["call", "vars"],
  ["call", "retell_llm_dynamic_variables"],
  ["message", "call", "assistantOverrides", "variableValues"],
];

/**
 * The value without what the log masks, or undefined if that is all of it.
 * @param {Json} value
 * @param {string} place
 * @param {string[]} masked Gets the place of each part that is left out.
 * @returns {Json | undefined}
 */
function unmasked(value, place, masked) {
  if (isObject(value)) return unmaskedFields(value, `${place}.`, masked);
  if (Array.isArray(value)) {
    const items = value.map((item, index) => unmasked(item, `${place}[${index}]`, masked));
    // A list with an item missing would ask for something else.
    return items.every((item) => item !== undefined) ? items : undefined;
  }
  if (typeof value !== "string" || !value.includes(MASK)) return value;
  masked.push(place);
  return undefined;
}

/**
 * @param {JsonObject} fields
 * @param {string} prefix
 * @param {string[]} masked
 * @returns {JsonObject}
 */
function unmaskedFields(fields, prefix, masked) {
  const kept = Object.entries(fields).map(([name, value]) => [name, unmasked(value, prefix + name, masked)]);
  return Object.fromEntries(kept.filter(([, value]) => value !== undefined));
}

/**
 * What the model gave, or failing that what was sent, without the arguments that the definition adds.
 * @param {Entry} entry
 * @param {ToolForm} form
 */
function argumentsOf({ given_arguments: given, arguments: sent }, { hidden }) {
  const fields = [typeof given === "string" ? parseJson(given) : given, sent].find(isObject) ?? {};
  return Object.fromEntries(Object.entries(fields).filter(([name]) => !hidden.includes(name)));
}

/**
 * The variables as they were then. The call's own have moved on since.
 * @param {Entry} entry
 */
function variablesOf({ request, used_vars: used }) {
  const body = parseJson(request?.body ?? "");
  const sent = VARIABLES_IN_BODY.map((steps) => steps.reduce((value, step) => Object(value)[step], body));
  return { ...sent.find(isObject), ...used };
}

/**
 * @param {string} id The invocation's.
 * @param {ToolForm} form
 * @returns {Promise<{ values: TrialValues, masked: string[] }>}
 */
export async function earlierValues(id, form) {
  /** @type {Entry} */
  const entry = await get(path`invocations/${id}`);
  const { from_number, to_number, channel, direction, jurisdiction, origin_domain, timezone, language } =
    await readCall(entry.call_id);
  const facts = { from_number, to_number, channel, direction, jurisdiction, origin_domain, timezone, language };
  /** @type {string[]} */
  const masked = [];
  const values = {
    arguments: unmaskedFields(argumentsOf(entry, form), "", masked),
    variables: unmaskedFields(variablesOf(entry), "", masked),
    call: Object.fromEntries(Object.entries(facts).filter(([, value]) => value !== null)),
  };
  return { values, masked };
}
