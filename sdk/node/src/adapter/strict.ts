/** OpenAI's strict mode, in which every argument is required and null stands for one that is left out. */

import { mapProperties, type Schema } from "./declarations.js";

/** A declaration's schema, as strict mode takes it. */
export function strict(schema: Schema): Schema {
  if (schema.anyOf) return { anyOf: schema.anyOf.map(strict) };
  if (schema.items) return { ...schema, items: strict(schema.items) };
  if (!schema.properties) return schema;
  const properties = mapProperties(schema.properties, (property, name) =>
    schema.required?.includes(name) ? strict(property) : orNull(strict(property)),
  );
  return { ...schema, properties, required: Object.keys(properties), additionalProperties: false };
}

/** Removes the nulls that `strict` added. If one were sent, it could clear a field that the caller never mentioned. */
export function withoutPlaceholders(value: unknown, schema: Schema): unknown {
  if (schema.anyOf) return schema.anyOf.reduce(withoutPlaceholders, value);
  const { items, properties, required = [] } = schema;
  if (Array.isArray(value)) return items ? value.map((item) => withoutPlaceholders(item, items)) : value;
  if (!properties || typeof value !== "object" || value === null) return value;
  const isPlaceholder = (name: string, field: unknown) =>
    field === null && name in properties && !required.includes(name);
  const given = Object.entries(value).filter(([name, field]) => !isPlaceholder(name, field));
  return Object.fromEntries(given.map(([name, field]) => [name, withoutPlaceholders(field, properties[name] ?? {})]));
}

function orNull(schema: Schema): Schema {
  const choices = (schema.anyOf ?? [schema]).filter(({ type }) => type !== "null");
  return { anyOf: [...choices, { type: "null" }] };
}
