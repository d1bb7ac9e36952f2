// Reads and shows JSON without changing its digits: a rounded id would send someone after the wrong record.
import { h } from "./dom.js";

const TOKEN = /"(?:[^"\\]|\\.)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s{}[\],:"]+/g;

export function parseJson(text) {
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );
}

export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Indented and coloured nodes for JSON text. Other text is left as it is. */
export function highlight(text) {
  if (!isJson(text)) return text;
  const tokens = text.match(TOKEN);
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
