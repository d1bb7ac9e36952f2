/**
 * Arguments that a text model left unfinished.
 *
 * LiveKit completes them before any tool sees them, so `{"cents": 12` would be sent as 12 cents. Only an agent's
 * `llmNode` has them as they came.
 */

import { TransformStream } from "node:stream/web";

import type { voice } from "@livekit/agents";

/** The text of each tool call that was cut off, by its id. */
export type CutOffTexts = Map<string, string>;

const watched = new WeakMap<voice.Agent, CutOffTexts>();

function isCutOff(args: string): boolean {
  const structure = args.replace(/"(?:[^"\\]|\\.)*"/gs, "");
  return structure.includes('"') || structure.split("{").length > structure.split("}").length;
}

/** Watches the agent's `llmNode` from now on, keeps `texts` up to date, and passes on all that it gives. */
export function watchForCutOff(agent: voice.Agent, texts: CutOffTexts): void {
  const isWatched = watched.has(agent);
  watched.set(agent, texts);
  if (isWatched) return;
  const node = agent.llmNode.bind(agent);
  agent.llmNode = async (...input) => {
    const reply = await node(...input);
    if (!reply) return reply;
    return reply.pipeThrough(
      new TransformStream({
        transform(chunk, output) {
          const uses = typeof chunk === "object" && "delta" in chunk ? chunk.delta?.toolCalls : undefined;
          for (const { callId, args } of uses ?? []) {
            // Some models use an id again.
            if (isCutOff(args)) watched.get(agent)?.set(callId, args);
            else watched.get(agent)?.delete(callId);
          }
          output.enqueue(chunk);
        },
      }),
    );
  };
}
