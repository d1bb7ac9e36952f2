#!/usr/bin/env node
/** `npx midcall`: runs the program in this package. */

import { spawn } from "node:child_process";
import { once } from "node:events";

import { binary } from "./binary.js";

try {
  const program = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });
  // The terminal sends Ctrl-C to the program too, which decides when to stop.
  process.on("SIGINT", () => {});
  process.on("SIGTERM", () => program.kill("SIGTERM"));
  const [status] = (await once(program, "exit")) as [number | null];
  process.exitCode = status ?? 1;
} catch (error) {
  console.error(`midcall: ${(error as Error).message}`);
  process.exitCode = 2;
}
