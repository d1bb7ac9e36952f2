/** A call's tools for LiveKit Agents. */

import { setTimeout as sleep } from "node:timers/promises";

import { Future, getJobContext, llm, voice } from "@livekit/agents";

import { type Answer, Conversation, type Message, type Runtime, type ToolOptions } from "./adapter/conversation.js";
import { type CutOffTexts, watchForCutOff } from "./adapter/cut-off.js";
import { type Declaration, declarations } from "./adapter/declarations.js";
import { strict, withoutPlaceholders } from "./adapter/strict.js";
import { type Call, warn } from "./call.js";

type Arguments = Record<string, unknown>;
type Wrappers = ToolOptions<voice.RunContext>["wrap"];

const Events = voice.AgentSessionEventTypes;
const INTERRUPTED_OUTPUT = '{"interrupted":true}';
const HANDOFF_POLL_MS = 50;
/** LiveKit declares every tool to OpenAI's Responses API as strict. */
const STRICT_MODELS = ["openai.responses.LLM", "openai.ws.LLM"];

/** The call's tools, for the `tools` of any of this session's agents. Closing the session ends the call. */
export async function tools(
  call: Call,
  session: voice.AgentSession,
  { only, wrap = {}, endCall = true }: ToolOptions<voice.RunContext> = {},
): Promise<llm.FunctionTool[]> {
  const declared = await declarations(call, only, Object.keys(wrap));
  const adapter = Conversation.of(call, { endCall }).runtimeOf(session, Adapter);
  return declared.map((declaration) => adapter.tool(declaration, wrap));
}

/** Joins a call to a session, for longer than any one agent lives. */
class Adapter implements Runtime {
  readonly #session: voice.AgentSession;
  /** When each question was left for the model to ask, by tool call id. */
  readonly #leftToModel = new Map<string, number>();
  /** The outputs that the model is to read but not answer, by tool call id. */
  readonly #silentOutputs = new Map<string, string>();
  readonly #cutOff: CutOffTexts = new Map();
  #repliesBegun = 0;
  #speechesUnderWay = 0;
  #closing: Promise<void> | undefined;

  constructor(
    readonly conversation: Conversation,
    session: voice.AgentSession,
  ) {
    this.#session = session;
    session.once(Events.Close, () => void this.#close());
    // A job's process exits soon after its session closes, and waits only for this.
    getJobContext(false)?.addShutdownCallback(() => this.#close());
    session.on(Events.ConversationItemAdded, ({ item }) => {
      if (item.type === "message") this.#onMessage(item);
    });
    session.on(Events.UserStateChanged, ({ newState }) => {
      // For Gemini, LiveKit reports that the caller is speaking whenever the model begins a reply.
      const isReliable = this.#isRealtime() && !this.#repliesToEveryResult();
      if (isReliable && newState === "speaking") conversation.callerSpoke();
    });
    session.on(Events.UserInputTranscribed, ({ transcript }) => {
      if (this.#repliesToEveryResult() && transcript) conversation.callerWasTranscribed();
    });
    session.on(Events.AgentStateChanged, () => conversation.deliverNotices());
    session.on(Events.SpeechCreated, (event) => this.#onSpeech(event));
    session.on(Events.FunctionToolsExecuted, ({ functionCallOutputs }) => {
      for (const item of functionCallOutputs) {
        item.output = this.#silentOutputs.get(item.callId) ?? item.output;
        this.#silentOutputs.delete(item.callId);
      }
    });
  }

  tool({ name, description, parameters }: Declaration, wrap: Wrappers): llm.FunctionTool {
    const tool = llm.tool({
      name,
      description,
      parameters: parameters as llm.FunctionTool["parameters"],
      execute: (given: Arguments, options) => {
        const args = this.#isStrict() ? (withoutPlaceholders(given, parameters) as Arguments) : given;
        return this.#run(args, options, wrap);
      },
    });
    // The model can change with the agent, so each request asks afresh.
    const get = () => (this.#isStrict() ? strict(parameters) : parameters);
    return Object.defineProperty(tool as llm.FunctionTool, "parameters", { get });
  }

  isListening(): boolean {
    if (this.#session.agentState === "initializing") return false;
    // Not by the agent's state, which stays `thinking` after an interrupted tool.
    return !this.#isRealtime() || this.#speechesUnderWay === 0;
  }

  async addMessage({ text, wantsReply }: Message): Promise<void> {
    // LiveKit gives Gemini Live no system messages.
    const message = llm.ChatMessage.create({ role: this.#isRealtime() ? "user" : "system", content: text });
    const agent = this.#session.currentAgent;
    await addToContext(agent, message);
    if (wantsReply) this.#replyWhenIdle(message, agent).catch(warn("could not have the model answer a notice"));
  }

  async #run(args: Arguments, { ctx, toolCallId, abortSignal }: llm.ToolOptions, wrap: Wrappers) {
    const interruption = new AbortController();
    const finished = new Future<void>();
    // LiveKit aborts its own signal only if the agent was still speaking.
    abortSignal.addEventListener("abort", () => interruption.abort());
    void ctx.speechHandle.waitIfNotInterrupted([finished.await]).then(() => {
      if (ctx.speechHandle.interrupted) interruption.abort();
    });
    // A filler waits for silence, and is dropped if the result comes first.
    const speak = (line: string) => this.#canSay() && ctx.filler(line, () => finished.await);
    const { name } = ctx.functionCall;
    const request = { name, arguments: args, toolCallId, context: ctx, signal: interruption.signal, speak };
    const cutOff = this.#cutOff.get(toolCallId);
    this.#cutOff.delete(toolCallId);
    const answer = await this.conversation.run({ ...request, cutOff }, wrap).finally(() => finished.resolve());
    if (!answer) return this.#silently(toolCallId, INTERRUPTED_OUTPUT);
    if (this.#isRealtime()) watchForDropping(answer, ctx.speechHandle);
    if (answer.question && this.#canSay() && !this.#repliesToEveryResult()) {
      this.#ask(answer.question.line, toolCallId);
      return this.#silently(toolCallId, answer.question.outputAfterAsking);
    }
    if (answer.question) this.#leftToModel.set(toolCallId, Date.now());
    return verbatim(answer.output);
  }

  /** LiveKit has the model answer every output but `undefined`, so the real one is put in its place afterwards. */
  #silently(toolCallId: string, output: string): undefined {
    this.#silentOutputs.set(toolCallId, output);
  }

  #ask(question: string, toolCallId: string): void {
    this.#session.say(question).addDoneCallback((speech) => {
      if (speech.interrupted) this.conversation.withdrawQuestions();
      else this.conversation.questionWasHeard(toolCallId);
    });
  }

  async #replyWhenIdle(message: llm.ChatMessage, told: voice.Agent): Promise<void> {
    const repliesBefore = this.#repliesBegun;
    const agent = await this.#idleAgent();
    if (!agent) return;
    const wasLeftBehind = agent !== told && !agent.chatCtx.getById(message.id);
    if (wasLeftBehind) await addToContext(agent, message);
    if (wasLeftBehind || this.#repliesBegun === repliesBefore) this.#session.generateReply();
  }

  /** Waits until nobody is speaking and no handoff is under way. LiveKit has no event for a handoff's end. */
  async #idleAgent(): Promise<voice.Agent | undefined> {
    for (; !this.#closing; await sleep(HANDOFF_POLL_MS)) {
      const activity = await this.#session.waitForIdle().catch(() => undefined);
      if (activity?.agent === this.#session.currentAgent && !activity.schedulingPaused) return activity.agent;
    }
  }

  #onSpeech({ source, speechHandle }: voice.SpeechCreatedEvent): void {
    if (source !== "say") this.#repliesBegun++;
    const agent = this.#agent();
    if (agent) watchForCutOff(agent, this.#cutOff);
    this.#speechesUnderWay++;
    speechHandle.addDoneCallback(() => {
      this.#speechesUnderWay--;
      this.conversation.deliverNotices();
    });
  }

  #onMessage(message: llm.ChatMessage): void {
    // A realtime model's transcript can come long after the turn, and even after the reply.
    const isLateTranscript = this.#isRealtime() && message.transcriptConfidence !== undefined;
    if (message.role === "user" && !isLateTranscript) this.conversation.callerSpoke();
    if (message.role !== "assistant") return;
    this.conversation.agentSpoke();
    if (message.interrupted) this.conversation.withdrawQuestions();
    for (const [toolCallId, leftAt] of this.#leftToModel) {
      if (message.createdAt < leftAt) continue;
      this.#leftToModel.delete(toolCallId);
      this.conversation.questionWasHeard(toolCallId);
    }
  }

  #close(): Promise<void> {
    return (this.#closing ??= this.conversation.detach(this));
  }

  #agent(): voice.Agent | undefined {
    try {
      return this.#session.currentAgent;
    } catch {
      // The session has not started.
      return undefined;
    }
  }

  #model(): llm.LLM | llm.RealtimeModel | undefined {
    return this.#agent()?.llm ?? this.#session.llm;
  }

  #isRealtime(): boolean {
    return this.#model() instanceof llm.RealtimeModel;
  }

  #isStrict(): boolean {
    return needsStrictSchemas(this.#model());
  }

  /** True of Gemini Live, which cannot be kept from answering a tool's result. */
  #repliesToEveryResult(): boolean {
    const model = this.#model();
    return model instanceof llm.RealtimeModel && model.capabilities.autoToolReplyGeneration;
  }

  #canSay(): boolean {
    const hasTts = Boolean(this.#agent()?.tts ?? this.#session.tts);
    return hasTts || (!this.#isRealtime() && !this.#session.output.audio);
  }
}

function needsStrictSchemas(model: llm.LLM | llm.RealtimeModel | undefined): boolean {
  if (model instanceof llm.FallbackAdapter) return model.llms.some(needsStrictSchemas);
  return STRICT_MODELS.includes(model?.label() ?? "");
}

/** A realtime model gets a reply's results together at its end, and none if the reply was interrupted. */
function watchForDropping(answer: Answer, speech: voice.SpeechHandle): void {
  speech.addDoneCallback(() => {
    if (speech.interrupted) answer.wasDropped();
  });
}

async function addToContext(agent: voice.Agent, message: llm.ChatMessage): Promise<void> {
  const context = agent.chatCtx.copy();
  context.items.push(message);
  await agent.updateChatCtx(context);
}

/** LiveKit encodes an output as JSON. Text that would not survive parsing, such as a long number, stays text. */
function verbatim(output: string): unknown {
  const value: unknown = JSON.parse(output);
  return JSON.stringify(value) === output ? value : output;
}
