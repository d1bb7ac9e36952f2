/**
 * One call as its model lives it, in any framework.
 *
 * Two things must stay true. A result that the model did not get is cancelled, so that midcall knows it to be unseen
 * and reports its outcome. And a question counts as asked only if the caller heard all of it before they spoke.
 */

import { once } from "node:events";

import { type Call, warn } from "../call.js";
import * as notices from "../notices.js";
import type { MidcallError, Result } from "../types.js";
import { type Entry, Inbox } from "./inbox.js";

/** Tools that run in parallel often have the same line, which should be heard once. */
const ECHO_MS = 1000;

/** The model's request for a tool, as a wrapper gets it. */
export interface ToolUse<Context> {
  name: string;
  arguments: Record<string, unknown>;
  toolCallId: string;
  /** The framework's own object for this use. */
  context: Context;
  /** Aborted when the caller interrupts. */
  signal: AbortSignal;
  /** Runs the tool, with the model's arguments unless others are given. Rejects if the caller interrupts. */
  invoke(args?: object): Promise<Result>;
}

/** Runs in a tool's place. The model gets the `Result` that it returns, or any other value as JSON. */
export type Wrapper<Context> = (use: ToolUse<Context>) => Promise<unknown>;

export interface ToolOptions<Context> {
  /** The names of the tools to give. Default: all of the call's. */
  only?: string[];
  /** Functions that run in the place of the tools that they are named after. */
  wrap?: Record<string, Wrapper<Context>>;
  /** Whether closing the session ends the call. Default: true. */
  endCall?: boolean;
}

/** What an adapter knows of a tool use. */
export interface Request<Context> extends Omit<ToolUse<Context>, "invoke"> {
  speak?: (line: string) => unknown;
  /** The model's text, if that stopped short. midcall gets it as it came, and refuses it. No wrapper runs. */
  cutOff?: string;
}

/** A message for the model. With `wantsReply`, the model runs once nobody is speaking, unless it has by then. */
export interface Message {
  text: string;
  wantsReply: boolean;
}

/** The framework's part in getting a notice to the model. */
export interface Runtime {
  /** False while a message would cut the model off. The runtime calls `deliverNotices` when that changes. */
  isListening(): boolean;
  addMessage(message: Message): Promise<void> | void;
}

/** What a tool use gives the model. */
export interface Answer {
  /** The text for a model that is to ask any question itself. */
  output: string;
  /** A `confirm` line that the caller has yet to hear, and the output for a model that has it said for it. */
  question?: { line: string; outputAfterAsking: string };
  /** Reports that the caller interrupted after the tool had answered, and before the model was given that. */
  wasDropped(): void;
}

/** The turns, open questions and untold notices of one call. */
export class Conversation {
  readonly #call: Call;
  readonly #inbox = new Inbox();
  readonly #openQuestions = new Set<string>();
  readonly #lineSaidAt = new Map<string, number>();
  readonly #runtimeOfSession = new WeakMap<object, Runtime>();
  #runtime: Runtime | undefined;
  #following: AbortController | undefined;
  #endsCall = true;
  #turn = 0;
  #toolsRunning = 0;
  #agentSpokeLast = true;
  #isDelivering = false;

  static readonly #ofCall = new WeakMap<Call, Conversation>();

  /** The call's conversation, which all of its agents and sessions share. */
  static of(call: Call, { endCall }: { endCall: boolean }): Conversation {
    const conversation = this.#ofCall.get(call) ?? new Conversation(call);
    this.#ofCall.set(call, conversation);
    conversation.#endsCall &&= endCall;
    return conversation;
  }

  private constructor(call: Call) {
    this.#call = call;
  }

  /** The one runtime that serves all of this session's agents. */
  runtimeOf<Session extends object, Adapter extends Runtime>(
    session: Session,
    AdapterClass: new (conversation: Conversation, session: Session) => Adapter,
  ): Adapter {
    const known = this.#runtimeOfSession.get(session);
    if (known instanceof AdapterClass) return known;
    const runtime = new AdapterClass(this, session);
    this.#runtimeOfSession.set(session, runtime);
    this.attach(runtime);
    return runtime;
  }

  /** A session has begun, which may follow an earlier one. */
  attach(runtime: Runtime): void {
    this.#runtime = runtime;
    if (this.#turn > 0) this.#followEvents();
  }

  /** The session is over. A later one can take up what is untold, unless this ends the call. */
  async detach(runtime: Runtime): Promise<void> {
    if (runtime !== this.#runtime) return;
    this.withdrawQuestions();
    this.#following?.abort();
    this.#following = this.#runtime = undefined;
    if (this.#endsCall) await this.#call.end();
  }

  /** Uses a tool. Gives nothing as soon as the request's signal is aborted, and the model then learns by notices. */
  async run<Context>(request: Request<Context>, wrap: ToolOptions<Context>["wrap"] = {}): Promise<Answer | undefined> {
    const { speak, cutOff, ...fields } = request;
    const { name, toolCallId, signal } = request;
    if (signal.aborted) return undefined;
    const results: Result[] = [];
    let hasInvoked = false;
    const invoke = async (args: object | string = cutOff ?? request.arguments) => {
      hasInvoked = true;
      const onSpeak = speak && ((line: string) => this.#isEcho(line) || speak(line));
      const result = await this.#call.invoke(name, args, { toolCallId, turn: this.#turn, onSpeak, signal });
      results.push(result);
      return result;
    };
    const wrapper = !cutOff && Object.hasOwn(wrap, name) ? wrap[name]! : () => invoke();
    // Turns count from 1, also for a model that uses a tool before the caller has spoken.
    this.#turn ||= 1;
    this.#followEvents();
    this.#toolsRunning++;
    try {
      const returned = await Promise.race([once(signal, "abort"), wrapper({ ...fields, invoke })]);
      signal.throwIfAborted();
      return this.#answer(request, results, returned);
    } catch (error) {
      this.#cancelResults(toolCallId, results);
      if (!signal.aborted) throw error;
      if (hasInvoked) this.#inbox.add({ notice: notices.interrupted(name, request.arguments) });
      return undefined;
    } finally {
      this.#toolsRunning--;
      this.deliverNotices();
    }
  }

  /** The caller has taken a turn. */
  callerSpoke(): void {
    this.withdrawQuestions();
    this.#agentSpokeLast = false;
    void this.#call.reportTurn(++this.#turn);
  }

  /** For a model that reports no turns. One turn's transcript comes in pieces, some after the tool calls. */
  callerWasTranscribed(): void {
    if (this.#agentSpokeLast) this.callerSpoke();
  }

  /** The agent's reply is over, whether or not it was cut off. */
  agentSpoke(): void {
    this.#agentSpokeLast = true;
  }

  /** The question was said to its end, so the caller's next turn can answer it. */
  questionWasHeard(toolCallId: string): void {
    this.#openQuestions.delete(toolCallId);
  }

  /** Cancels each question that has not been said to its end. */
  withdrawQuestions(): void {
    for (const toolCallId of this.#openQuestions) void this.#call.cancel(toolCallId);
    this.#openQuestions.clear();
  }

  /** Gives the model what it has yet to be told, if it can take that now. */
  deliverNotices(): void {
    const runtime = this.#runtime;
    // A running tool's answer carries the notices. A message now would make Gemini Live drop the tool call.
    const mustWait = this.#isDelivering || this.#toolsRunning > 0;
    if (mustWait || this.#inbox.isEmpty || !runtime?.isListening()) return;
    void this.#deliver(runtime, this.#inbox.take());
  }

  async #deliver(runtime: Runtime, entries: Entry[]): Promise<void> {
    this.#isDelivering = true;
    try {
      const text = notices.asMessage(entries.map(({ notice }) => notice));
      await runtime.addMessage({ text, wantsReply: entries.some(({ ending }) => ending) });
    } catch (error) {
      warn(`could not give the model a notice in call ${this.#call.id}`)(error);
    }
    this.#isDelivering = false;
    this.deliverNotices();
  }

  #answer(request: Request<unknown>, results: Result[], returned: unknown): Answer {
    const result = isResult(returned) ? returned : undefined;
    const ownOutput = result?.output ?? JSON.stringify(returned ?? null);
    for (const seen of results) this.#inbox.markSeen(seen);
    const entries = this.#inbox.take();
    const withNotices = (output: string) => notices.beside(output, entries.map(({ notice }) => notice));
    const line = result?.error?.say;
    if (line) this.#openQuestions.add(request.toolCallId);
    return {
      output: withNotices(ownOutput),
      question: line ? { line, outputAfterAsking: withNotices(notices.alreadyAsked(line)) } : undefined,
      wasDropped: () => {
        this.#cancelResults(request.toolCallId, results);
        this.#inbox.add(...entries, { notice: notices.interrupted(request.name, request.arguments) });
        this.deliverNotices();
      },
    };
  }

  /** An invocation that is still in flight cancels itself. */
  #cancelResults(toolCallId: string, results: Result[]): void {
    for (const result of results) this.#inbox.markUnseen(result);
    if (results.length > 0) void this.#call.cancel(toolCallId);
  }

  /** Whether this line has just been said. If not, it counts as said now. */
  #isEcho(line: string): boolean {
    const now = performance.now();
    if (now - (this.#lineSaidAt.get(line) ?? -Infinity) < ECHO_MS) return true;
    this.#lineSaidAt.set(line, now);
    return false;
  }

  #followEvents(): void {
    if (this.#following) return;
    this.#following = new AbortController();
    void this.#readEvents(this.#following.signal);
  }

  async #readEvents(stop: AbortSignal): Promise<void> {
    try {
      for await (const event of this.#call.events(stop)) {
        this.#inbox.receive(event);
        this.deliverNotices();
      }
    } catch (error) {
      warn(`lost the events of call ${this.#call.id}`)(error);
      this.#inbox.giveUp(error as MidcallError);
      this.deliverNotices();
    }
  }
}

/** By its shape, so that a wrapper may return a changed copy. */
function isResult(value: unknown): value is Result {
  return typeof value === "object" && value !== null && ["call_id", "status", "output"].every((key) => key in value);
}
