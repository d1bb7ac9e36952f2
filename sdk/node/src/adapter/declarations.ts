/**
 * A call's tools, declared so that every model takes them.
 *
 * An agent can change its model in mid-call, fall back to another, or reach Gemini through an OpenAI-style gateway. So
 * all models get one schema: the part of JSON Schema that Gemini, the strictest, can read. What that cannot say is in
 * the descriptions, and midcall still checks arguments against the schema as it was written.
 */

import type { Call } from "../call.js";

/** The keywords that the adapters read. A schema may have others. */
export interface Schema {
  type?: string;
  nullable?: boolean;
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: boolean;
}

/** One tool, as the model sees it. */
export interface Declaration {
  name: string;
  description: string;
  parameters: Schema;
}

interface GeminiTool {
  functionDeclarations: { name: string; description: string; parameters?: Schema }[];
}

/** The call's tools, or `only` those. Rejects if a chosen or wrapped name is not among them. */
export async function declarations(call: Call, only: string[] | undefined, wrapped: string[]): Promise<Declaration[]> {
  if (typeof only === "string") throw new TypeError("`only` is a list of names, not one");
  const functions = (await call.tools<GeminiTool>("gemini")).flatMap((tool) => tool.functionDeclarations);
  const names = functions.map(({ name }) => name);
  const unknown = [...(only ?? []), ...wrapped].filter((name) => !names.includes(name));
  if (unknown.length > 0) {
    throw new RangeError(`this call has no tool named ${unknown.join(", ")}. It has: ${names.join(", ")}`);
  }
  return functions
    .filter(({ name }) => only?.includes(name) ?? true)
    .map(({ name, description, parameters = { type: "OBJECT", properties: {} } }) => ({
      name,
      description,
      parameters: jsonSchema(parameters),
    }));
}

/** Gemini writes types in capitals and null as `nullable`. The frameworks take JSON Schema. */
function jsonSchema(gemini: Schema): Schema {
  const choices = gemini.anyOf ?? [gemini];
  const converted = choices.map(ofOneType);
  if (choices.some((choice) => choice.nullable)) converted.push({ type: "null" });
  return converted.length === 1 ? converted[0]! : { anyOf: converted };
}

function ofOneType(gemini: Schema): Schema {
  const schema = { ...gemini, type: gemini.type?.toLowerCase() };
  delete schema.nullable;
  if (gemini.items) schema.items = jsonSchema(gemini.items);
  if (gemini.properties) schema.properties = mapProperties(gemini.properties, jsonSchema);
  return schema;
}

/** The same properties, each with the schema that `convert` gives. */
export function mapProperties(
  properties: Record<string, Schema>,
  convert: (schema: Schema, name: string) => Schema,
): Record<string, Schema> {
  return Object.fromEntries(Object.entries(properties).map(([name, schema]) => [name, convert(schema, name)]));
}
