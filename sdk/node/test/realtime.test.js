// examples/openai-realtime, against a scripted Realtime socket.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "midcall";
import { WebSocketServer } from "ws";

import { KEY, listen, ROOT, startEndpoint, startMidcall, toolsAt, until } from "./rig.js";

test("a Realtime session books, speaks, hears of a background result and ends its call", async (t) => {
  const endpoint = await startEndpoint(t);
  const server = await startMidcall(t, toolsAt(endpoint.url));
  const provider = http.createServer();
  const connected = once(new WebSocketServer({ server: provider }), "connection");
  const env = { MIDCALL_URL: server.url, MIDCALL_API_KEY: KEY, OPENAI_REALTIME_URL: await listen(t, provider) };
  const chat = spawn(process.execPath, [join(ROOT, "examples/openai-realtime/chat.js")], {
    env,
    stdio: ["pipe", "ignore", "inherit"],
  });
  t.after(() => chat.kill());

  const [socket] = await connected;
  const inbox = [];
  socket.on("message", (data) => inbox.push(JSON.parse(data)));
  const next = () => until(() => inbox.shift());
  const emit = (type, fields) => socket.send(JSON.stringify({ type, ...fields }));
  const respond = (...output) => (emit("response.created"), emit("response.done", { response: { output } }));
  const use = (name, status = "completed") => ({ type: "function_call", name, call_id: name, arguments: "{}", status });
  async function hear(text) {
    chat.stdin.write(`${text}\n`);
    emit("conversation.item.added", { item: (await next()).item });
    assert.deepEqual(await next(), { type: "response.create" });
  }

  assert.deepEqual((await next()).session.tools.map((tool) => tool.name), ["search", "book", "report"]);
  await next();

  const finishReport = endpoint.hold("/report", { pages: 3 });
  await hear("Send a report");
  respond(use("report"), use("search", "incomplete"));
  assert.equal((await next()).item.call_id, "report");
  assert.deepEqual(await next(), { type: "response.create" });

  const finishBooking = endpoint.hold("/book", { number: "A17" });
  await hear("Book nine");
  respond(use("book"));
  assert.match((await next()).response.instructions, /One moment\.$/);
  emit("response.created");
  await sleep(100);
  finishBooking();
  assert.deepEqual((await next()).item, { type: "function_call_output", call_id: "book", output: '{"number":"A17"}' });
  assert.deepEqual(await sleep(100, inbox), [], "the reply waits for the spoken line");
  emit("response.done", { response: {} });
  assert.deepEqual(await next(), { type: "response.create" });
  assert.equal(JSON.parse(endpoint.to("/book")[0].body).call.turn, 2);

  finishReport();
  assert.match((await next()).item.content[0].text, /\{"pages":3\}$/);
  assert.deepEqual(await next(), { type: "response.create" });

  chat.stdin.end();
  assert.deepEqual(await once(chat, "exit"), [0, null]);
  const [call] = (await new Client({ url: server.url, key: KEY }).request("GET", "/v1/calls")).data;
  assert.ok(call.ended_at);
  assert.deepEqual(endpoint.to("/search"), []);
});
