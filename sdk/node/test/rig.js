// The real binary, a scripted endpoint and a relay whose connections can be cut, all on loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import http from "node:http";
import net from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const ROOT = resolve(import.meta.dirname, "../../..");
export const KEY = "a-key-for-the-tests";
export const BINARY = resolve(ROOT, process.env.MIDCALL_BIN ?? "target/debug/midcall");

/** Gives the first true value of `condition()`. */
export async function until(condition) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(10)) {
    const value = await condition();
    if (value) return value;
  }
  assert.fail("the condition never held");
}

export async function listen(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections?.());
  return `http://127.0.0.1:${server.address().port}`;
}

export async function scratch(t) {
  const folder = await mkdtemp(join(tmpdir(), "midcall-"));
  t.after(() => rm(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

/** Records requests, and answers with `answers[path]`: a value, or a function that gives one. */
export async function startEndpoint(t) {
  const requests = [];
  const answers = {};
  const server = http.createServer(async (request, response) => {
    const seen = { method: request.method, path: request.url, headers: request.headers, body: await buffer(request) };
    requests.push(seen);
    const answer = answers[seen.path] ?? { ok: true };
    response.end(JSON.stringify(typeof answer === "function" ? await answer(seen) : answer));
  });
  return {
    url: await listen(t, server),
    answers,
    to: (path) => requests.filter((request) => request.path.split("?")[0] === path),
    /** Keeps `answer` back until the returned function is called. */
    hold(path, answer) {
      let release;
      const held = new Promise((resolve) => (release = () => resolve(answer)));
      answers[path] = () => held;
      return release;
    },
  };
}

export function toolsAt(url) {
  const parameters = { type: "object", properties: { slot: { type: "string" } } };
  const tool = (name, fields) => ({ name, description: name, url: `${url}/${name}`, parameters, ...fields });
  return [
    tool("search", { effect: "read" }),
    tool("book", { execution: { speak_during: { enabled: true, text: "One moment." } } }),
    tool("report", { execution: { background: true } }),
  ];
}

/** `tools` is a file's path, or its content as JSON data. */
export async function startMidcall(t, tools, env = {}) {
  let child;
  const kill = async () => child?.kill("SIGKILL") && (await once(child, "exit"));
  t.after(kill);
  const folder = await scratch(t);
  const file = typeof tools === "string" ? tools : join(folder, "tools.json");
  if (file !== tools) await writeFile(file, JSON.stringify(tools));
  async function start(address) {
    const flags = ["--tools", file, "--database", join(folder, "midcall.db"), "--allow", "127.0.0.1"];
    child = spawn(BINARY, ["serve", ...flags, "--listen", address, "--exit-with-stdin"], {
      env: { ...process.env, MIDCALL_API_KEY: KEY, ...env },
    });
    const errors = buffer(child.stderr);
    for await (const line of createInterface(child.stdout)) return line.split(" ").at(-1);
    assert.fail(`midcall did not start: ${await errors}`);
  }
  const url = await start("127.0.0.1:0");
  return { url, kill, restart: () => kill().then(() => start(new URL(url).host)) };
}

/** Set `lose` to text from midcall that is to be lost, once, together with its connection. */
export async function startRelay(t, url) {
  const sockets = [];
  const relay = { connections: 0, lose: null, cut: () => sockets.forEach((socket) => socket.destroy()) };
  const server = net.createServer((client) => {
    const midcall = net.connect(new URL(url).port, "127.0.0.1");
    relay.connections++;
    sockets.push(client, midcall);
    client.on("error", () => {}).on("close", () => midcall.destroy());
    midcall.on("error", () => {}).on("close", () => client.destroy());
    client.pipe(midcall).on("data", (data) => {
      if (!relay.lose || !data.includes(relay.lose)) return client.write(data);
      relay.lose = null;
      client.destroy();
    });
  });
  relay.url = await listen(t, server);
  t.after(relay.cut);
  return relay;
}
