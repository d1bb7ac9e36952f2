// Reads and shows JSON without changing its digits: a rounded id would send someone after the wrong record.
/** @import { Child, Json, JsonObject } from "./types.js" */
import { h } from "./dom.js";

const TOKEN = /"(?:[^"\\]|\\.)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s{}[\],:"]+/g;

/**
 * @param {unknown} value
 * @param {string | undefined} source
 */
const exact = (value, source) =>
  typeof value === "number" && source && source !== String(value) ? JSON.rawJSON(source) : value;

/**
 * The value of JSON text, or undefined for other text. `JSON.stringify` gives back every number as it was written.
 * @param {string} text
 */
export function parseJson(text) {
  try {
    return /** @type {Json} */ (JSON.parse(text, (_, value, { source }) => exact(value, source)));
  } catch {
    return undefined;
  }
}

/**
 * The same for an answer of the API, whose own durations, such as `2.0`, are needed as plain numbers.
 * @param {string} text
 */
export function parseAnswer(text) {
  return JSON.parse(text, (key, value, { source }) =>
    key.endsWith("_ms") && Number(value) < Number.MAX_SAFE_INTEGER ? value : exact(value, source),
  );
}

/**
 * @param {unknown} value
 * @returns {value is JsonObject}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
}

/**
 * A string as it is, and anything else as JSON.
 * @param {Json} value
 */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/**
 * Indented and coloured nodes for JSON text. Other text is left as it is.
 * @param {string} text
 * @returns {Child}
 */
export function highlight(text) {
  if (parseJson(text) === undefined) return text;
  const tokens = text.match(TOKEN) ?? [];
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return tokens.map((token, index) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + newline();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return newline() + token;
    }
    if (token === ",") return token + newline();
    if (token === ":") return ": ";
    if (tokens[index + 1] === ":") return h("span.json-key", {}, token);
    return h(token.startsWith('"') ? "span.json-string" : "span.json-literal", {}, token);
  });
}
