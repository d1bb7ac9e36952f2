// The code of docs/typescript.md, run against the package as `npm pack` makes it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cp, readFile, writeFile } from "node:fs/promises";
import http from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { BINARY, listen, ROOT, scratch } from "./rig.js";

const run = promisify(execFile);

test("the documented code runs from the tarball, with the program that it carries", async (t) => {
  const cwd = await scratch(t);
  const packed = await run(join(ROOT, "scripts/pack-npm"), [`${process.platform}-${process.arch}=${BINARY}`], { cwd });
  await writeFile(join(cwd, "package.json"), '{"type": "module"}');
  const packages = [`./${packed.stdout.trim()}`, join(ROOT, "node_modules/express")];
  await run("npm", ["install", "--prefer-offline", "--no-audit", "--ignore-scripts", ...packages], { cwd });

  const page = await readFile(join(ROOT, "docs/typescript.md"), "utf8");
  const blocks = [...page.matchAll(/^```js\n(.*?)^```/gms)].map((match) => match[1]);
  const [agent, receiver] = [blocks[0], blocks.at(-1)];
  await writeFile(join(cwd, "agent.js"), agent);
  await writeFile(join(cwd, "receiver.js"), receiver);

  process.env.CLINIC_SECRET = "the-clinic-secret";
  const clinic = await listen(t, http.createServer((await import(join(cwd, "receiver.js"))).app));
  await cp(join(ROOT, "examples/clinic/tools.yaml"), join(cwd, "tools.yaml"));
  const env = { ...process.env, MIDCALL_BIN: "", CLINIC_URL: clinic };
  assert.match((await run("node_modules/.bin/midcall", ["--version"], { cwd, env })).stdout, /^midcall \d/);
  const { stdout } = await run(process.execPath, ["agent.js"], { cwd, env });
  assert.match(stdout, /^3 ok \{"booking":\{"number":"A17"\}\}$/m);
  assert.equal((await fetch(`${clinic}/appointments/book`, { method: "POST" })).status, 401);

  await writeFile(join(cwd, "agent.ts"), agent);
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--skipLibCheck", "--types", "node"];
  flags.push("--typeRoots", join(ROOT, "node_modules/@types"));
  await run(join(ROOT, "node_modules/.bin/tsc"), [...flags, "agent.ts"], { cwd });
});
