import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "midcall";

import { KEY, startEndpoint, startMidcall, startRelay, toolsAt, until } from "./rig.js";

const SLOT = { slot: "09:00" };
const silent = () => {};

async function setUp(t) {
  const endpoint = await startEndpoint(t);
  const server = await startMidcall(t, toolsAt(endpoint.url));
  const relay = await startRelay(t, server.url);
  const call = await new Client({ url: relay.url, key: KEY, retryForMs: 30_000 }).startCall({ vars: { old: 1 } });
  return { endpoint, server, relay, call, direct: new Client({ url: server.url, key: KEY, retryForMs: 200 }) };
}

test("a call from start to end, on one connection", async (t) => {
  const { endpoint, relay, call, direct } = await setUp(t);
  endpoint.answers["/search"] = { text: "🙂\u2028\n".repeat(3000) };
  assert.deepEqual((await call.tools("anthropic")).map((tool) => tool.name), ["search", "book", "report"]);
  await call.setVars({ name: "Zoë", old: null });
  assert.equal(await call.render("{{name}}{{old}}"), "Zoë");
  for (const onSpeak of [silent, undefined]) {
    const result = await call.invoke("search", '{"slot": "any"}', { toolCallId: "a", turn: 3, onSpeak });
    assert.deepEqual([result.tool_call_id, JSON.parse(result.output)], ["a", endpoint.answers["/search"]]);
  }
  assert.equal(JSON.parse(endpoint.to("/search")[0].body).call.turn, 3);
  await call.end();
  assert.equal(relay.connections, 1);
  const late = await call.invoke("book", SLOT);
  assert.deepEqual([late.status, late.error.code, late.id], ["error", "call_ended", null]);
  assert.equal(await direct.request("DELETE", `/v1/calls/${call.id}`), null);
});

test("a token serves its call, and a refusal rejects with its status", async (t) => {
  const { server, call } = await setUp(t);
  assert.equal((await new Client({ url: server.url, key: call.token }).call(call.id).invoke("search")).status, "ok");
  const stranger = new Client({ url: server.url, key: "not-the-key-of-anyone" });
  await assert.rejects(stranger.startCall(), { name: "MidcallError", httpStatus: 401, inDoubt: false });
  assert.throws(() => new Client({ url: "localhost:7400", key: KEY }), /http:\/\//);
});

test("a tool may take longer than a connection may", async (t) => {
  const { endpoint, relay, call } = await setUp(t);
  endpoint.answers["/search"] = () => sleep(2200, {});
  const results = await Promise.all([call.invoke("search"), call.invoke("search")]);
  assert.deepEqual([results.map((result) => result.status), relay.connections], [["ok", "ok"], 2]);
});

test("a failing voice does not fail the tool", async (t) => {
  const { endpoint, call } = await setUp(t);
  const release = endpoint.hold("/book", {});
  const booking = call.invoke("book", SLOT, { onSpeak: () => Promise.reject(new Error("no TTS")) });
  assert.match((await once(process, "warning"))[0].message, /no TTS/);
  release();
  assert.equal((await booking).status, "ok");
});

test("a connection cut in a booking books once and speaks once", async (t) => {
  const { endpoint, relay, call } = await setUp(t);
  const release = endpoint.hold("/book", { number: "A17" });
  const said = [];
  const booking = call.invoke("book", SLOT, { onSpeak: (text) => said.push(text) });
  await until(() => said.length && endpoint.to("/book").length);
  relay.cut();
  await until(() => relay.connections === 2);
  // Long enough for the retry's own line to fall due.
  await sleep(300);
  release();
  const { status, replayed } = await booking;
  assert.deepEqual([status, replayed, said, endpoint.to("/book").length], ["ok", true, ["One moment."], 1]);
});

test("a lost result is fetched again, for provider items too if they have ids", async (t) => {
  const { endpoint, relay, call } = await setUp(t);
  endpoint.answers["/book"] = { number: "A17" };
  relay.lose = "A17";
  assert.equal((await call.invoke("book", SLOT)).replayed, true);
  relay.lose = "A17";
  const use = { type: "tool_use", id: "a", name: "book", input: { slot: "10:00" } };
  assert.equal((await call.answer([use], "anthropic", { turn: 2 }))[0].tool_use_id, "a");
  relay.lose = "A17";
  await assert.rejects(call.answer({ functionCall: { name: "book", args: {} } }, "gemini"), { inDoubt: true });
  assert.equal(endpoint.to("/book").length, 3);
});

test("an interrupted booking is given to its repeat", async (t) => {
  const { endpoint, call, direct } = await setUp(t);
  const release = endpoint.hold("/book", { number: "A17" });
  const interruption = new AbortController();
  const booking = call.invoke("book", SLOT, { signal: interruption.signal, onSpeak: silent });
  await until(() => endpoint.to("/book").length);
  interruption.abort();
  await assert.rejects(booking, { name: "AbortError" });
  release();
  await until(async () => (await direct.request("GET", "/v1/invocations?status=ok")).data.length);
  const again = await call.invoke("book", SLOT, { toolCallId: "again" });
  assert.deepEqual([again.output, endpoint.to("/book").length], ['{"number":"A17"}', 1]);
});

test("a repeat does not overtake a cancel", async (t) => {
  const { endpoint, call } = await setUp(t);
  await call.invoke("book", SLOT, { toolCallId: "a" });
  void call.cancel("a");
  assert.deepEqual([(await call.invoke("book", SLOT)).replayed, endpoint.to("/book").length], [true, 1]);
});

test("a crash in a booking is unknown, and is not sent again", async (t) => {
  const { endpoint, server, call } = await setUp(t);
  endpoint.hold("/book", {});
  const booking = call.invoke("book", SLOT);
  await until(() => endpoint.to("/book").length);
  await server.restart();
  const { status, error } = await booking;
  assert.deepEqual([status, error.code, endpoint.to("/book").length], ["unknown", "interrupted", 1]);
});

test("without midcall, only what may have arrived is unknown", async (t) => {
  const { endpoint, server, direct } = await setUp(t);
  endpoint.hold("/book", {});
  const call = await direct.startCall();
  const booking = call.invoke("book", SLOT);
  await until(() => endpoint.to("/book").length);
  await server.kill();
  const [sent, unsent] = [await booking, await call.invoke("book", { slot: "10:00" })];
  assert.deepEqual([sent.status, unsent.status, unsent.error.code], ["unknown", "error", "unreachable"]);
  assert.doesNotMatch(sent.output, /127\.0\.0\.1/);
});

test("background results resume without loss or repeat", async (t) => {
  const { endpoint, relay, call, direct } = await setUp(t);
  endpoint.answers["/report"] = (request) => JSON.parse(request.body).args;
  const results = call.backgroundResults();
  const first = await call.invoke("report", { slot: "first" });
  assert.deepEqual([first.status, first.id], ["pending", (await results.next()).value.id]);
  relay.lose = "second";
  await direct.call(call.id).invoke("report", { slot: "second" });
  assert.deepEqual([(await results.next()).value.output, relay.lose], ['{"slot":"second"}', null]);
  await direct.call(call.id).end();
  assert.equal((await results.next()).done, true);
});

test("the opening reads brief the model, and internal tools do not", async (t) => {
  const endpoint = await startEndpoint(t);
  endpoint.answers["/search"] = { name: "Sam" };
  const opening = { ...toolsAt(endpoint.url)[0], execution: { trigger: "call_start" } };
  const server = await startMidcall(t, [opening, { ...opening, name: "audit", internal: true }]);
  const call = await new Client({ url: server.url, key: KEY }).startCall();
  const notices = (await call.briefing()).split("\n").slice(1).map((line) => JSON.parse(line));
  assert.deepEqual(notices.map(({ tool, result }) => [tool, result]), [["search", { name: "Sam" }]]);
  assert.equal((await call.invoke("audit")).status, "error");
  assert.equal((await call.invoke("audit", {}, { internal: true })).status, "ok");
});
