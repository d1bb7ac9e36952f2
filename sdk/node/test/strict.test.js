import assert from "node:assert/strict";
import { test } from "node:test";

import { withoutPlaceholders } from "../dist/adapter/strict.js";

test("only the nulls that strict mode forced on the model are dropped", () => {
  const text = { anyOf: [{ type: "string" }, { type: "null" }] };
  const guest = { type: "object", properties: { name: text, note: text }, required: ["name"] };
  const guests = { anyOf: [{ type: "array", items: guest }, { type: "null" }] };
  const schema = { type: "object", properties: { guests, note: text } };
  const given = { guests: [{ name: null, note: null }], note: null, undeclared: null };
  assert.deepEqual(withoutPlaceholders(given, schema), { guests: [{ name: null }], undeclared: null });
});
