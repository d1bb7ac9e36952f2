// What a JSON Schema says of its properties, through `$ref`, `allOf`, `anyOf` and `oneOf`.
//
// This only picks the fields to offer. The server checks the values, as it does a model's.
/** @import { Json, Schema } from "../base/types.js" */
import { isObject } from "../base/json.js";

/**
 * @typedef {object} Property
 * @property {string} name
 * @property {string[]} types Empty if it may be anything.
 * @property {Json[] | null} choices The only values that it may have, if they are listed.
 * @property {boolean} required
 * @property {string} [description]
 * @property {string} [format]
 * @property {Json} [example]
 */

/**
 * @param {Schema} root
 * @param {string} reference
 * @returns {Schema | undefined}
 */
function target(root, reference) {
  if (!reference.startsWith("#")) return undefined;
  const steps = decodeURIComponent(reference).split("/").slice(1);
  /** @type {unknown} */
  let found = root;
  for (const step of steps) found = Object(found)[step.replaceAll("~1", "/").replaceAll("~0", "~")];
  return isObject(found) ? found : undefined;
}

/**
 * These schemas and all that they lead to, each once.
 * @param {Schema} root
 * @param {Schema[]} schemas
 * @param {("allOf" | "anyOf" | "oneOf")[]} keywords The lists to follow, besides `$ref`.
 */
function family(root, schemas, keywords = ["allOf", "anyOf", "oneOf"]) {
  const members = new Set(schemas);
  for (const member of members) {
    const referred = member.$ref && target(root, member.$ref);
    if (referred) members.add(referred);
    for (const keyword of keywords) member[keyword]?.forEach((part) => members.add(part));
  }
  return [...members];
}

/** @param {Schema} schema */
const listedIn = (schema) => schema.enum ?? (schema.const === undefined ? null : [schema.const]);

/**
 * @param {Schema[]} members
 * @param {string[]} types
 * @returns {Json[] | null}
 */
function choicesOf(members, types) {
  const isOpen = (/** @type {Schema} */ member) =>
    !listedIn(member) && [member.type ?? []].flat().some((type) => type !== "null" && type !== "boolean");
  const listed = members.flatMap((member) => listedIn(member) ?? []);
  const unlistedBoolean = listed.length === 0 && types.includes("boolean") ? [true, false] : [];
  const choices = [...listed, ...unlistedBoolean];
  if (choices.length === 0 || members.some(isOpen)) return null;
  return [...new Set([...choices, ...(types.includes("null") ? [null] : [])])];
}

/**
 * The properties that the schema names, and whether it takes others.
 * @param {Schema} root
 * @returns {{ properties: Property[], isOpen: boolean }}
 */
export function describe(root) {
  const objects = family(root, [root]);
  const required = family(root, [root], ["allOf"]).flatMap((member) => member.required ?? []);
  const names = new Set(objects.flatMap((member) => Object.keys(member.properties ?? {})));
  const properties = [...names].map((name) => {
    const declared = objects.flatMap(({ properties = {} }) =>
      Object.hasOwn(properties, name) ? properties[name] : [],
    );
    const members = family(root, declared);
    const types = [...new Set(members.flatMap(({ type, nullable }) => [type ?? [], nullable ? "null" : []].flat()))];
    return {
      name,
      types,
      choices: choicesOf(members, types),
      required: required.includes(name),
      description: members.find((member) => member.description)?.description,
      format: members.find((member) => member.format)?.format,
      example: members.find((member) => member.examples)?.examples?.[0],
    };
  });
  const takesOthers = objects.some((member) => member.additionalProperties || member.patternProperties);
  const refusesOthers = objects.some((member) => member.additionalProperties === false);
  return { properties, isOpen: takesOthers || (names.size === 0 && !refusesOthers) };
}
