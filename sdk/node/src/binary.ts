import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { MidcallError } from "./types.js";

/** The path of the program in this package, unless `MIDCALL_BIN` names another. */
export function binary(): string {
  if (process.env.MIDCALL_BIN) return process.env.MIDCALL_BIN;
  const system = `${process.platform}-${process.arch}`;
  const path = fileURLToPath(new URL(`../bin/${system}/midcall`, import.meta.url));
  if (!existsSync(path)) {
    throw new MidcallError("start_failed", `this package has no midcall program for ${system}: set MIDCALL_BIN`);
  }
  return path;
}
