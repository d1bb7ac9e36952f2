/** A call's tools for the realtime sessions of OpenAI's Agents SDK. */

import { randomUUID } from "node:crypto";

import { backgroundResult, type FunctionTool, type RealtimeSession, tool } from "@openai/agents-realtime";

import { Conversation, type Message, type Runtime, type ToolOptions } from "./adapter/conversation.js";
import { type Declaration, declarations } from "./adapter/declarations.js";
import type { Call } from "./call.js";

type RunContext = Parameters<FunctionTool["invoke"]>[0];
type Wrappers = ToolOptions<RunContext | undefined>["wrap"];
/** The SDK's type for a schema that is not strict. */
type LenientSchema = { type: "object"; properties: object; required: []; additionalProperties: true };
type Tool = FunctionTool<unknown, LenientSchema>;
type Session = Pick<RealtimeSession, "transport">;

/** The fields of the Realtime API's events that the adapter reads. */
interface ServerEvent {
  type: string;
  item?: { id?: string; role?: string };
  response?: { status?: string; output?: { type: string }[] };
}

const INTERRUPTED_OUTPUT = '{"interrupted":true}';

/** The call's tools, for the `tools` of any of this session's agents. Closing the session ends the call. */
export async function tools(
  call: Call,
  session: Session,
  { only, wrap = {}, endCall = true }: ToolOptions<RunContext | undefined> = {},
): Promise<Tool[]> {
  const declared = await declarations(call, only, Object.keys(wrap));
  const adapter = Conversation.of(call, { endCall }).runtimeOf(session, Adapter);
  return declared.map((declaration) => adapter.tool(declaration, wrap));
}

/** Joins a call to a session, by watching the events of its transport. */
class Adapter implements Runtime {
  readonly #transport: Session["transport"];
  readonly #running = new Set<AbortController>();
  /** Tool call ids of questions: left for the model, in its current response, and generated but maybe still playing. */
  #toAsk: string[] = [];
  #beingAsked: string[] = [];
  #asked: string[] = [];
  /** Item ids of the notices that want a reply, until the API acknowledges them. */
  readonly #unacknowledged = new Set<string>();
  #callerHasTheFloor = false;
  #modelIsResponding = false;
  #replyIsOwed = false;

  constructor(
    readonly conversation: Conversation,
    { transport }: Session,
  ) {
    this.#transport = transport;
    transport.on("*", (event) => this.#onEvent(event));
    transport.on("connection_change", (status) => {
      if (status === "connected") conversation.attach(this);
      if (status !== "disconnected") return;
      this.#interruptTools();
      void conversation.detach(this);
    });
  }

  tool({ name, description, parameters }: Declaration, wrap: Wrappers): Tool {
    return tool({
      name,
      description,
      // Without `additionalProperties: true`, which would invite arguments that midcall refuses.
      parameters: parameters as LenientSchema,
      strict: false,
      execute: async (args, context, details) => {
        const toolCallId = details?.toolCall?.callId ?? randomUUID();
        const interruption = new AbortController();
        const { signal } = interruption;
        const request = { name, arguments: args as Record<string, unknown>, toolCallId, context, signal };
        this.#running.add(interruption);
        const answer = await this.conversation.run(request, wrap).finally(() => this.#running.delete(interruption));
        if (!answer) return backgroundResult(INTERRUPTED_OUTPUT);
        if (answer.question) this.#toAsk.push(toolCallId);
        return answer.output;
      },
    });
  }

  isListening(): boolean {
    return this.#transport.status === "connected";
  }

  addMessage({ text, wantsReply }: Message): void {
    // The API takes an id of up to 32 characters.
    const id = randomUUID().replaceAll("-", "");
    if (wantsReply) this.#unacknowledged.add(id);
    const item = { id, type: "message", role: "system", content: [{ type: "input_text", text }] };
    this.#transport.sendEvent({ type: "conversation.item.create", item });
  }

  #onEvent({ type, item, response }: ServerEvent): void {
    switch (type) {
      case "session.created":
        return this.conversation.deliverNotices();
      case "input_audio_buffer.speech_started":
        this.#callerHasTheFloor = true;
        return this.#interruptTools();
      case "conversation.item.truncated":
      case "output_audio_buffer.cleared":
        return this.conversation.withdrawQuestions();
      case "conversation.item.added":
        if (item?.role === "user") this.#onCallerTurn();
        if (item?.id && this.#unacknowledged.delete(item.id)) this.#onNoticeAcknowledged();
        return;
      case "response.created":
        this.#callerHasTheFloor = this.#replyIsOwed = false;
        this.#modelIsResponding = true;
        this.#beingAsked.push(...this.#toAsk.splice(0));
        return;
      case "response.done":
        return this.#onResponseDone(response);
    }
  }

  #onCallerTurn(): void {
    for (const toolCallId of this.#asked.splice(0)) this.conversation.questionWasHeard(toolCallId);
    this.conversation.callerSpoke();
  }

  /** A response that was announced before this may have begun without the notice. Any later one has read it. */
  #onNoticeAcknowledged(): void {
    this.#replyIsOwed = true;
    this.#replyIfOwed();
  }

  #onResponseDone(response: ServerEvent["response"]): void {
    this.#modelIsResponding = false;
    const hasWords = response?.output?.some(({ type }) => type === "message");
    if (response?.status !== "completed") this.#beingAsked = [];
    if (hasWords) this.#asked.push(...this.#beingAsked.splice(0));
    this.#replyIfOwed();
  }

  /** The caller keeps the floor until the response to their turn begins, and that one reads the notice. */
  #replyIfOwed(): void {
    const somebodyIsBusy = this.#callerHasTheFloor || this.#modelIsResponding || this.#running.size > 0;
    if (!this.#replyIsOwed || somebodyIsBusy) return;
    this.#replyIsOwed = false;
    this.#transport.sendEvent({ type: "response.create" });
  }

  #interruptTools(): void {
    for (const interruption of this.#running) interruption.abort();
  }
}
