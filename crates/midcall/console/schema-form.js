// Form fields for a JSON Schema's properties. The server checks the values, as it does a model's.
import { h } from "./dom.js";
import { isJson, parseJson } from "./json.js";
import { field, select, tag } from "./parts.js";

const EXAMPLES = { date: "2030-01-31", "date-time": "2030-01-31T09:30:00Z", time: "09:30:00Z" };

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** A control for one property, and how to read its text. */
function control(schema, type, required, initial) {
  const choices = schema.enum ?? (type === "boolean" ? [true, false] : null);
  if (choices) {
    const options = [["", ""], ...choices.map((choice) => [JSON.stringify(choice), asText(choice)])];
    return [select({ required }, options, JSON.stringify(initial)), parseJson];
  }
  const text = initial === undefined ? "" : asText(initial);
  const example = schema.examples?.[0] ?? EXAMPLES[schema.format];
  const placeholder = example === undefined ? { array: "[]", object: "{}" }[type] : asText(example);
  if (type === "string") return [h("input", { required, placeholder, value: text }), String];
  const read = (typed) => (isJson(typed) ? parseJson(typed) : typed);
  if (type === "integer" || type === "number") return [h("input", { required, placeholder, value: text }), read];
  return [h("textarea.mono", { required, placeholder, rows: 3 }, text), read];
}

/** The fields, and a function that reads them as arguments. An empty field is left out. */
export function schemaForm(schema, initial) {
  const inputs = Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const type = [property.type].flat().find((one) => one !== "null");
    const required = schema.required?.includes(name) ?? false;
    const [input, read] = control(property, type, required, Object.hasOwn(initial, name) ? initial[name] : undefined);
    const label = [h("code", {}, name), tag(type ?? "JSON"), required && tag("required")];
    return { name, input, read, element: field(label, input, property.description) };
  });
  return {
    fields: inputs.map(({ element }) => element),
    read() {
      const filled = inputs.filter(({ input }) => input.value !== "");
      return Object.fromEntries(filled.map(({ name, input, read }) => [name, read(input.value)]));
    },
  };
}
