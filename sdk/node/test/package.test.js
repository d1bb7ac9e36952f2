// The code of docs/typescript.md, run against the package as `npm pack` makes it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import http from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { KEY, listen, ROOT, scratch, startMidcall } from "./rig.js";

const run = promisify(execFile);

test("the documented code runs from the tarball", async (t) => {
  const cwd = await scratch(t);
  // Without scripts: other tests are reading the build.
  const packed = await run("npm", ["pack", "--json", "--ignore-scripts", join(ROOT, "sdk/node")], { cwd });
  await writeFile(join(cwd, "package.json"), '{"type": "module"}');
  const packages = [`./${JSON.parse(packed.stdout)[0].filename}`, join(ROOT, "node_modules/express")];
  await run("npm", ["install", "--prefer-offline", "--no-audit", "--ignore-scripts", ...packages], { cwd });

  const page = await readFile(join(ROOT, "docs/typescript.md"), "utf8");
  const [agent, receiver] = [...page.matchAll(/^```js\n(.*?)^```/gms)].map((match) => match[1]);
  await writeFile(join(cwd, "agent.js"), agent);
  await writeFile(join(cwd, "receiver.js"), receiver);

  process.env.CLINIC_SECRET = "the-clinic-secret";
  const clinic = await listen(t, http.createServer((await import(join(cwd, "receiver.js"))).app));
  const server = await startMidcall(t, join(ROOT, "examples/clinic/tools.yaml"), { CLINIC_URL: clinic });
  const env = { ...process.env, MIDCALL_URL: server.url, MIDCALL_API_KEY: KEY };
  const { stdout } = await run(process.execPath, ["agent.js"], { cwd, env });
  assert.match(stdout, /^3 ok \{"booking":\{"number":"A17"\}\}$/m);
  assert.equal((await fetch(`${clinic}/appointments/book`, { method: "POST" })).status, 401);

  await writeFile(join(cwd, "agent.ts"), agent);
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--skipLibCheck", "--types", "node"];
  flags.push("--typeRoots", join(ROOT, "node_modules/@types"));
  await run(join(ROOT, "node_modules/.bin/tsc"), [...flags, "agent.ts"], { cwd });
});
