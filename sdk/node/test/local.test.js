// Starting midcall from a tools file, with several worker processes.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { Client } from "midcall";

import { BINARY, ROOT, scratch, startEndpoint, toolsAt, until } from "./rig.js";

process.env.MIDCALL_BIN = BINARY;

const WORKER = `
import { createInterface } from "node:readline";
import { Client } from "midcall";
const client = await Client.local(process.argv[1], { allow: ["127.0.0.1"], retryForMs: 30_000 });
const call = await client.startCall();
for await (const _ of createInterface(process.stdin)) console.log((await call.invoke("search")).status, client.url);
`;

async function toolsFile(t) {
  const file = join(await scratch(t), "tools.json");
  await writeFile(file, JSON.stringify(toolsAt((await startEndpoint(t)).url)));
  return file;
}

function startWorker(t, file) {
  const options = { cwd: ROOT, stdio: ["pipe", "pipe", "inherit"] };
  const worker = spawn(process.execPath, ["--input-type=module", "--eval", WORKER, file], options);
  t.after(() => worker.kill("SIGKILL"));
  return Object.assign(worker, { lines: createInterface(worker.stdout)[Symbol.asyncIterator]() });
}

/** Has every worker use a tool at once, and gives the one URL that served them. */
async function search(workers) {
  for (const worker of workers) worker.stdin.write("\n");
  const answers = new Set(await Promise.all(workers.map(async (worker) => (await worker.lines.next()).value)));
  assert.equal(answers.size, 1);
  const [status, url] = [...answers][0].split(" ");
  assert.equal(status, "ok");
  return url;
}

async function childrenOf({ pid }) {
  return (await readFile(`/proc/${pid}/task/${pid}/children`, "utf8")).split(" ").filter(Boolean).map(Number);
}

const isGone = (url) => fetch(`${url}/healthz`).then(() => false, () => true);

test("workers share a server that lives as long as the last of them, and is replaced if it dies", async (t) => {
  const file = await toolsFile(t);
  const workers = [1, 2, 3].map(() => startWorker(t, file));
  const first = await search(workers);
  const servers = async () => (await Promise.all(workers.map(childrenOf))).flat();
  const [server, ...others] = await servers();
  assert.deepEqual(others, []);

  process.kill(server, "SIGKILL");
  await until(() => isGone(first));
  const second = await search(workers);

  const children = await Promise.all(workers.map(childrenOf));
  const [starter] = workers.splice(children.findIndex((pids) => pids.length > 0), 1);
  starter.kill("SIGKILL");
  assert.equal(await search(workers), second);
  for (const worker of workers) worker.stdin.end();
  await until(() => isGone(second));
});

test("the state is private, and other flags are refused", async (t) => {
  const [file, stateDir] = [await toolsFile(t), join(await scratch(t), "state")];
  const client = await Client.local(file, { allow: ["127.0.0.1"], stateDir });
  assert.equal(await readFile(join(stateDir, "key"), "utf8"), client.key);
  for (const name of ["", "key", "server.log"]) assert.equal((await stat(join(stateDir, name))).mode & 0o077, 0);
  await assert.rejects(Client.local(file, { stateDir }), /in use by a midcall with .*--allow=127\.0\.0\.1/);
});

test("a faulty file rejects with its faults, and can be mended", async (t) => {
  const file = await toolsFile(t);
  const good = await readFile(file, "utf8");
  await writeFile(file, good.replace('"effect"', '"efect"'));
  await assert.rejects(Client.local(file), { code: "start_failed", message: /efect/ });
  await writeFile(file, good);
  assert.equal((await (await Client.local(file)).request("GET", "/v1/tools")).data.length, 3);
  await assert.rejects(Client.local(`${file}.absent`), /no tools file/);
});
