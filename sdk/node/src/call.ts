import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { type Connection, events, refusal, type Request } from "./connection.js";
import { briefing } from "./notices.js";
import { type CallEvent, type Format, MidcallError, type Result, resultInPlaceOf, type Variable } from "./types.js";

const STREAM = { accept: "text/event-stream" };
/** The event stream has a comment every 15 s, so a longer silence is a dead connection. */
const EVENTS_SILENCE_MS = 40_000;
/** Nobody is waiting in silence for a background result, so it is worth sitting out a slow restart. */
const EVENTS_RETRY_FOR_MS = 300_000;
/** Without an id, midcall cannot tell a retry from the model asking twice. */
const FORMATS_WITH_OPTIONAL_IDS: Format[] = ["gemini", "mcp"];

export interface InvokeOptions {
  /** The model's id for this use. Default: a new one. */
  toolCallId?: string;
  /** How many times the caller has spoken, from 1. */
  turn?: number;
  /** Gets each `speak_during` line. The tool does not wait for it. */
  onSpeak?: (text: string) => unknown;
  /** Aborting tells midcall that the model will not see the result, and rejects. */
  signal?: AbortSignal;
  /** Allows a tool that is hidden from the model. It needs a tenant's key. */
  internal?: boolean;
}

/** One conversation. It comes from `Client.startCall` or `Client.call`. */
export class Call {
  readonly #connection: Connection;
  readonly #path: string;
  readonly #cancels = new Set<Promise<void>>();
  readonly #ended = new AbortController();

  constructor(
    connection: Connection,
    readonly id: string,
    /** A key for this call alone. Null if the call was started elsewhere. */
    readonly token: string | null,
  ) {
    this.#connection = connection;
    this.#path = `/v1/calls/${encodeURIComponent(id)}`;
  }

  /** The `tools` of that provider's request. */
  async tools<Tool = unknown>(format: Format = "openai-chat"): Promise<Tool[]> {
    const path = `${this.#path}/tools?format=${encodeURIComponent(format)}`;
    return (await this.#connection.json<{ tools: Tool[] }>({ method: "GET", path })).tools;
  }

  /** Uses a tool. Every failure, a lost midcall included, is a result for the model. */
  async invoke(name: string, args?: object | string | null, options: InvokeOptions = {}): Promise<Result> {
    const { turn, onSpeak, signal, internal } = options;
    const toolCallId = options.toolCallId || randomUUID();
    const body = { name, arguments: args, tool_call_id: toolCallId, turn, internal };
    const request = { ...this.#post("invoke", body), signal };
    await this.#cancelsReported();
    signal?.throwIfAborted();
    // At once, so that a repeat made in the same tick already waits for it.
    const cancel = () => void this.cancel(toolCallId);
    signal?.addEventListener("abort", cancel);
    try {
      if (!onSpeak) return await this.#connection.json<Result>(request);
      const said: string[] = [];
      return await this.#connection.retrying(() => this.#hear(request, onSpeak, said), { signal });
    } catch (error) {
      if (!(error instanceof MidcallError)) throw error;
      return resultInPlaceOf(error, { call_id: this.id, tool_call_id: toolCallId, name });
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  async #hear(request: Request, onSpeak: (text: string) => unknown, said: string[]): Promise<Result> {
    let result: Result | undefined;
    const saidByEarlierAttempts = [...said];
    // Reading past the result, to the end, keeps the connection for the next invocation.
    for await (const { event, data } of events(await this.#connection.open({ ...request, headers: STREAM }))) {
      if (event === "result") result = JSON.parse(data) as Result;
      if (event === "error") throw refusal(data, 500);
      if (event === "speak") {
        const { text } = JSON.parse(data) as { text: string };
        if (saidByEarlierAttempts.includes(text)) continue;
        said.push(text);
        Promise.resolve(text).then(onSpeak).catch(warn("a spoken line failed; the tool goes on"));
      }
    }
    if (!result) throw new Error("the stream ended before its result");
    return result;
  }

  /**
   * Runs a provider's tool calls (an item, a list or the enclosing message) in parallel, and gives that provider's
   * result items. Unlike `invoke`, it rejects with a `MidcallError` if midcall gives none.
   */
  async answer<Item = unknown>(toolCalls: unknown, format: Format, { turn }: { turn?: number } = {}): Promise<Item[]> {
    const query = new URLSearchParams(turn === undefined ? { format } : { format, turn: String(turn) });
    const request = this.#post(`invoke?${query.toString()}`, toolCalls);
    await this.#cancelsReported();
    const repeatable = !FORMATS_WITH_OPTIONAL_IDS.includes(format);
    return (await this.#connection.json<{ results: Item[] }>(request, repeatable)).results;
  }

  /** Reports that the model will not see that result. A failure is a process warning, not a rejection. */
  cancel(toolCallId: string): Promise<void> {
    const report = this.#tell("cancel", { tool_call_id: toolCallId }).finally(() => this.#cancels.delete(report));
    this.#cancels.add(report);
    return report;
  }

  /** Reports how many times the caller has spoken. A failure is a process warning, not a rejection. */
  reportTurn(turn: number): Promise<void> {
    return this.#tell("turn", { turn });
  }

  /** The results of the `call_start` reads. midcall waits up to 2 s for them. */
  async opening(): Promise<Result[]> {
    const path = `${this.#path}/opening`;
    return (await this.#connection.json<{ results: Result[] }>({ method: "GET", path })).results;
  }

  /** `opening`, as text for the model's first request. It is empty if there are no results. */
  async briefing(): Promise<string> {
    return briefing(await this.opening());
  }

  /** Each background invocation's result, from the call's first until its end. */
  async *backgroundResults(): AsyncGenerator<Result, void> {
    for await (const { kind, result } of this.events()) {
      if (kind === "result") yield result;
    }
  }

  /** Each background result and missed outcome, until the call ends or `stop` is aborted. Resumes a broken stream. */
  async *events(stop?: AbortSignal): AsyncGenerator<CallEvent, void> {
    const signal = stop ? AbortSignal.any([this.#ended.signal, stop]) : this.#ended.signal;
    const headers: Record<string, string> = { ...STREAM };
    const request = { method: "GET", path: `${this.#path}/events`, headers, signal, silenceMs: EVENTS_SILENCE_MS };
    const connect = () => this.#connection.open(request);
    while (!signal.aborted) {
      try {
        const response = await this.#connection.retrying(connect, { atLeastMs: EVENTS_RETRY_FOR_MS, signal });
        for await (const { event, data, id } of events(response)) {
          if (event === "end") return;
          if (event !== "result" && event !== "outcome") continue;
          if (id) headers["last-event-id"] = id;
          yield { kind: event, result: JSON.parse(data) as Result };
        }
      } catch (error) {
        // Anything else is a broken stream, or the end of the call.
        if (error instanceof MidcallError) throw error;
      }
      await sleep(100);
    }
  }

  /** `text` with the call's variables filled in. */
  async render(text: string): Promise<string> {
    return (await this.#connection.json<{ text: string }>(this.#post("render", { text }))).text;
  }

  /** Merges variables into the call's. Null removes one. */
  async setVars(vars: Record<string, Variable | null>): Promise<void> {
    await this.#connection.json({ method: "PATCH", path: this.#path, body: JSON.stringify({ vars }) });
  }

  /** Ends the call. A failure is a process warning, not a rejection: an idle call ends by itself. */
  async end(): Promise<void> {
    await this.#cancelsReported();
    await this.#tell("end", {});
    this.#ended.abort();
  }

  /** A repeat must not overtake the news that the model never saw the first result. */
  async #cancelsReported(): Promise<void> {
    await Promise.all(this.#cancels);
  }

  async #tell(route: string, body: object): Promise<void> {
    await this.#connection.json(this.#post(route, body)).catch((error: MidcallError) => {
      if (error.code !== "call_ended") warn(`could not send \`${route}\` in call ${this.id}`)(error);
    });
  }

  #post(route: string, body: unknown): Request {
    return { method: "POST", path: `${this.#path}/${route}`, body: JSON.stringify(body) };
  }
}

/** Gives a function that reports a failure as a process warning. */
export function warn(what: string): (cause: unknown) => void {
  return (cause) => process.emitWarning(`${what}: ${String(cause)}`, "MidcallWarning");
}
