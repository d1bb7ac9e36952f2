/**
 * One `midcall serve` for every process on the machine that names the same tools file.
 *
 * The server's standard input is a named pipe, and it exits when that closes. Each client holds the pipe open for
 * writing, so the server lives exactly as long as its last client, however the clients die. Several may start a server
 * at once: the store admits one, and the other clients join that.
 */

import { execFileSync, spawn } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import { binary } from "./binary.js";
import { Connection, type Server } from "./connection.js";
import { MidcallError } from "./types.js";

const READY = "midcall listening on ";
const STORE_IN_USE = "is in use by another midcall process";
/** How long to wait for a server that is finishing its last actions before it makes way. */
const START_TIMEOUT_MS = 30_000;
const PRIVATE = 0o600;
const { O_NONBLOCK, O_RDONLY, O_WRONLY } = fs.constants;

/** The content of `server.json`. */
interface Running {
  url: string | null;
  flags: string[];
}

/** A server that this process keeps alive. */
export class LocalServer implements Server {
  url = "";
  readonly key: string;
  readonly #flags: string[];
  readonly #folder: string;
  #reviving: Promise<void> | undefined;

  /** Resolves once a server is ready. */
  static async open(toolsFile: string, allow: string[], stateDir?: string): Promise<LocalServer> {
    if (!Array.isArray(allow)) throw new TypeError("`allow` is a list of addresses, not one");
    const file = resolve(toolsFile);
    if (!fs.existsSync(file)) throw failure(`there is no tools file at ${file}`);
    const flags = ["--tools", file, ...allow.toSorted().map((address) => `--allow=${address}`)];
    const server = new LocalServer(flags, resolve(stateDir ?? join(dirname(file), ".midcall", basename(file))));
    const hold = server.#holdPipe();
    try {
      await server.#joinOrStart(START_TIMEOUT_MS);
    } catch (error) {
      fs.closeSync(hold);
      throw error;
    }
    return server;
  }

  private constructor(flags: string[], folder: string) {
    this.#flags = flags;
    this.#folder = folder;
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    fs.writeFileSync(this.#path(".gitignore"), "*\n");
    const newKey = randomBytes(32).toString("base64url");
    this.#createOnce("key", (draft) => fs.writeFileSync(draft, newKey, { mode: PRIVATE }));
    this.#createOnce("clients", (draft) => execFileSync("mkfifo", ["-m", "600", draft]));
    this.key = fs.readFileSync(this.#path("key"), "utf8");
  }

  revive(): Promise<void> {
    this.#reviving ??= this.#joinOrStart(0).finally(() => (this.#reviving = undefined));
    return this.#reviving;
  }

  async #joinOrStart(timeoutMs: number): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    while (!(await this.#join()) && !(await this.#start())) {
      if (performance.now() >= deadline) throw failure(`midcall is running but not ready: see ${this.#folder}`);
      await sleep(100);
    }
  }

  /** False if no server is ready. */
  async #join(): Promise<boolean> {
    const record = this.#path("server.json");
    if (!fs.existsSync(record)) return false;
    const { url, flags } = JSON.parse(fs.readFileSync(record, "utf8")) as Running;
    if (!url || !(await isReady({ url, key: this.key }))) return false;
    if (!isDeepStrictEqual(flags, this.#flags)) {
      throw failure(`${this.#folder} is in use by a midcall with ${flags.join(" ")}`);
    }
    this.url = url;
    return true;
  }

  /** False if another server has the store. */
  async #start(): Promise<boolean> {
    const logPath = this.#path("server.log");
    const program = binary();
    const log = fs.openSync(logPath, "a", PRIVATE);
    const startOfLog = fs.fstatSync(log).size;
    const pipe = fs.openSync(this.#path("clients"), O_RDONLY | O_NONBLOCK);
    const ownFlags = ["--listen=127.0.0.1:0", "--exit-with-stdin", `--database=${this.#path("midcall.db")}`];
    const server = spawn(program, ["serve", ...this.#flags, ...ownFlags], {
      stdio: [pipe, "pipe", log],
      env: { ...process.env, MIDCALL_API_KEY: this.key },
      // Ctrl-C reaches the workers, which need the server while they drain.
      detached: true,
    });
    fs.closeSync(pipe);
    fs.closeSync(log);
    await once(server, "spawn").catch((error: Error) => Promise.reject(failure(error.message)));
    const line = await firstLine(server.stdout!);
    server.stdout!.destroy();
    server.unref();
    if (!line.startsWith(READY)) {
      const complaint = fs.readFileSync(logPath).subarray(startOfLog).toString().trim();
      if (complaint.includes(STORE_IN_USE)) return false;
      throw failure(complaint);
    }
    this.url = line.slice(READY.length).trim();
    const draft = this.#path(randomUUID());
    fs.writeFileSync(draft, JSON.stringify({ url: this.url, flags: this.#flags } satisfies Running));
    fs.renameSync(draft, this.#path("server.json"));
    return true;
  }

  /** Becomes one of the pipe's writers, which takes a reader for that moment. */
  #holdPipe(): number {
    const reader = fs.openSync(this.#path("clients"), O_RDONLY | O_NONBLOCK);
    try {
      return fs.openSync(this.#path("clients"), O_WRONLY | O_NONBLOCK);
    } finally {
      fs.closeSync(reader);
    }
  }

  /** Of several processes that create the file at once, one succeeds, and none sees it half made. */
  #createOnce(name: string, create: (draft: string) => unknown): void {
    if (fs.existsSync(this.#path(name))) return;
    const draft = this.#path(randomUUID());
    create(draft);
    try {
      fs.linkSync(draft, this.#path(name));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    } finally {
      fs.rmSync(draft);
    }
  }

  #path(name: string): string {
    return join(this.#folder, name);
  }
}

/** It uses the key too, since a dead server's port may have passed to another midcall. */
async function isReady(server: Server): Promise<boolean> {
  const connection = new Connection(server, 0);
  try {
    for (const path of ["/readyz", "/v1/settings"]) {
      (await connection.open({ method: "GET", path, headers: { connection: "close" }, silenceMs: 2000 })).resume();
    }
    return true;
  } catch {
    return false;
  }
}

async function firstLine(output: NodeJS.ReadableStream): Promise<string> {
  for await (const line of createInterface(output)) return line;
  return "";
}

function failure(message: string): MidcallError {
  return new MidcallError("start_failed", message);
}
