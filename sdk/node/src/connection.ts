/** HTTP to midcall: a pool of connections, the retries and server-sent events. */

import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { createParser, type EventSourceMessage } from "eventsource-parser";

import { MidcallError } from "./types.js";

/** The codes of midcall's own 503, which promises that nothing was sent. A proxy's 503 promises nothing. */
const NOT_SERVED = ["store_unavailable", "shutting_down"];
const CONNECT_MS = 2000;
/** Silence must outlast the longest `timeout_ms`, 300 s. */
const SILENCE_MS = 310_000;

export interface Request {
  method: string;
  path: string;
  /** JSON text. */
  body?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  silenceMs?: number;
}

export interface Retry {
  /** If false, a request is tried again only when it cannot have arrived. */
  repeatable?: boolean;
  atLeastMs?: number;
  signal?: AbortSignal;
}

/** Where midcall is. */
export interface Server {
  readonly url: string;
  readonly key: string;
  /** Called before a retry. May change `url`. */
  revive?(): Promise<void>;
}

export class Connection {
  readonly #server: Server;
  readonly #authorization: string;
  readonly #retryForMs: number;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;

  constructor(server: Server, retryForMs: number) {
    this.#server = server;
    this.#authorization = `Bearer ${server.key}`;
    this.#retryForMs = retryForMs;
    this.#transport = server.url.startsWith("https:") ? https : http;
    this.#agent = new this.#transport.Agent({ keepAlive: true });
    http.validateHeaderValue("Authorization", this.#authorization);
  }

  /** One attempt. Gives a 2xx response, which the caller must read to its end or destroy. */
  async open({ method, path, body, headers, signal, silenceMs = SILENCE_MS }: Request): Promise<http.IncomingMessage> {
    const request = this.#transport.request(this.#server.url + path, {
      method,
      signal,
      agent: this.#agent,
      // Until the socket has connected, when the one below takes over.
      timeout: CONNECT_MS,
      headers: { authorization: this.#authorization, "content-type": "application/json", ...headers },
    });
    let connected = false;
    request.setTimeout(silenceMs, () => request.destroy(new Error("timed out")));
    request.once("socket", (socket) => {
      if (request.reusedSocket) connected = true;
      else socket.once(this.#transport === https ? "secureConnect" : "connect", () => (connected = true));
    });
    // Once there is a response, a failure reaches whoever reads it.
    request.on("error", () => {});
    let response: http.IncomingMessage;
    try {
      [response] = (await once(request.end(body), "response")) as [http.IncomingMessage];
    } catch (cause) {
      throw this.#unreachable(cause, connected);
    }
    const status = response.statusCode ?? 0;
    if (status >= 300) throw refusal(await text(response), status);
    return response;
  }

  json<T>(request: Request, repeatable = true): Promise<T> {
    const attempt = async () => {
      const response = await this.open(request);
      const body = await text(response);
      return (response.statusCode === 204 ? null : JSON.parse(body)) as T;
    };
    return this.retrying(attempt, { repeatable, signal: request.signal });
  }

  /** Tries again for `retryForMs` after the first failure. Throws a `MidcallError`, or the signal's reason. */
  async retrying<T>(attempt: () => Promise<T>, { repeatable = true, atLeastMs = 0, signal }: Retry): Promise<T> {
    let inDoubt = false;
    let deadline: number | undefined;
    // The first retry is immediate: most often a pooled connection had gone stale.
    for (let wait = 0; ; wait = Math.min(wait * 2 + 50, 1000)) {
      try {
        if (deadline !== undefined) await this.#server.revive?.();
        return await attempt();
      } catch (cause) {
        signal?.throwIfAborted();
        const error = cause instanceof MidcallError ? cause : this.#unreachable(cause, true);
        inDoubt = error.inDoubt ||= inDoubt;
        deadline ??= performance.now() + Math.max(this.#retryForMs, atLeastMs);
        const final = error.httpStatus !== null && error.httpStatus < 500;
        if (final || performance.now() + wait >= deadline || (inDoubt && !repeatable)) throw error;
      }
      await sleep(wait, undefined, { signal });
    }
  }

  #unreachable(cause: unknown, inDoubt: boolean): MidcallError {
    const message = `no answer from midcall at ${this.#server.url}: ${String(cause)}`;
    return new MidcallError("unreachable", message, null, inDoubt);
  }
}

export function refusal(body: string, status: number): MidcallError {
  let error: Partial<Record<"code" | "message", string>> | undefined;
  try {
    ({ error } = JSON.parse(body) as { error?: typeof error });
  } catch {
    // A proxy's page.
  }
  const code = error?.code ?? "unreachable";
  const message = error?.message ?? `HTTP ${status} from something that is not midcall`;
  return new MidcallError(code, message, status, status >= 500 && !NOT_SERVED.includes(code));
}

export async function* events(response: http.IncomingMessage): AsyncGenerator<EventSourceMessage> {
  const parsed: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (event) => parsed.push(event) });
  for await (const chunk of response.setEncoding("utf8")) {
    parser.feed(chunk as string);
    yield* parsed.splice(0);
  }
}
