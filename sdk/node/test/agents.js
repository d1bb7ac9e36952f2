// The adapters inside real sessions, for the table of behaviours in sdk/python/tests/adapters.
// Each line of standard input is an order, and each line of standard output a report.

import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";

import { initializeLogger, voice } from "@livekit/agents";
import * as google from "@livekit/agents-plugin-google";
import * as openai from "@livekit/agents-plugin-openai";
import { RealtimeAgent, RealtimeSession } from "@openai/agents-realtime";
import { Client } from "midcall";
import * as livekit from "midcall/livekit";
import * as openaiRealtime from "midcall/openai-realtime";

/** Speech with this word in it goes on until the caller interrupts. */
const ENDLESS = "slowly";
const apiKey = "none";
const MODELS = {
  text: (baseURL) => new openai.LLM({ apiKey, baseURL }),
  responses: (baseURL) => new openai.responses.LLM({ apiKey, baseURL, useWebSocket: false }),
  openai: (baseURL) => new openai.realtime.RealtimeModel({ apiKey, baseURL }),
  gemini: (baseUrl) => new google.realtime.RealtimeModel({ apiKey, httpOptions: { baseUrl } }),
};

const report = (fields) => console.log(JSON.stringify(fields));

async function inCapitals(use) {
  if (use.arguments.slot === "never") return { refused: "by the wrapper" };
  return use.invoke({ slot: use.arguments.slot.toUpperCase() });
}

class Receptionist extends voice.Agent {
  constructor(tools, onEnter) {
    super({ instructions: "Answer the phone.", tools });
    this.onEnter = async () => onEnter();
  }

  async transcriptionNode(text) {
    let isEndless = false;
    const transform = (words, output) => {
      report({ spoken: words.text ?? words });
      isEndless ||= (words.text ?? words).includes(ENDLESS);
      output.enqueue(words);
    };
    return text.pipeThrough(new TransformStream({ transform, flush: () => isEndless && new Promise(() => {}) }));
  }
}

function liveKitModels({ provider, url }) {
  // The default turn detection would reach for LiveKit's cloud.
  const turnDetection = ["openai", "gemini"].includes(provider) ? "realtime_llm" : "manual";
  return { llm: MODELS[provider](url), vad: null, turnHandling: { turnDetection } };
}

async function startLiveKit(settings, call, options) {
  const session = new voice.AgentSession(liveKitModels(settings));
  const agent = new Receptionist(await livekit.tools(call, session, options), () => session.generateReply());
  await session.start({ agent });
  return {
    callerBegins: () => session.interrupt().await,
    callerEnds: (userInput) => void session.generateReply({ userInput }),
    handOff: () => new Promise((entered) => session.updateAgent(new Receptionist([], entered))),
    hangUp: () => session.close(),
  };
}

async function startOpenAI({ url }, call, options) {
  const agent = new RealtimeAgent({ name: "Reception" });
  const session = new RealtimeSession(agent, { transport: "websocket", tracingDisabled: true });
  agent.tools.push(...(await openaiRealtime.tools(call, session, options)));
  session.on("error", ({ error }) => report({ error: String(error) }));
  session.transport.on("audio_transcript_delta", ({ delta }) => report({ spoken: delta }));
  await session.connect({ apiKey, url: url.replace("http", "ws") });
  session.transport.requestResponse();
  return {
    handOff: () => session.updateAgent(new RealtimeAgent({ name: "Colleague" })),
    hangUp: () => session.close(),
  };
}

let agent;

async function start(settings, midcall, callId, { only, wrapped, endCall }) {
  const wrap = Object.fromEntries(wrapped.map((name) => [name, inCapitals]));
  const options = { only: only ?? undefined, wrap, endCall };
  const startAgent = settings.framework === "livekit-js" ? startLiveKit : startOpenAI;
  agent = await startAgent(settings, new Client(midcall).call(callId), options);
}

/** Runs the code that docs/typescript.md gives for the framework. */
async function startAsDocumented(settings, midcall) {
  const isLiveKit = settings.framework === "livekit-js";
  const page = await readFile(new URL("../../../docs/typescript.md", import.meta.url), "utf8");
  const block = [...page.matchAll(/^```js\n(.*?)^```/gms)][isLiveKit ? 1 : 2][1];
  const code = block.replace(/from "(.*)"/g, (_, name) => `from "${import.meta.resolve(name)}"`);
  const { answer } = await import(`data:text/javascript,${encodeURIComponent(code)}`);
  const connection = { apiKey, url: settings.url.replace("http", "ws") };
  const session = await answer(new Client(midcall), isLiveKit ? liveKitModels(settings) : connection);
  agent = { hangUp: () => session.close() };
}

initializeLogger({ pretty: false, level: "error" });
process.on("unhandledRejection", (error) => report({ error: `unhandled: ${error?.stack}` }));
for await (const line of createInterface(process.stdin)) {
  const order = JSON.parse(line);
  try {
    await { ...agent, start, startAsDocumented, catchUp: setImmediate }[order.method](...order.arguments);
  } catch (error) {
    report({ error: String(error) });
  }
  report({ done: true });
}
