// Type to an OpenAI Realtime model that has midcall's tools.
//
//   npm install midcall ws
//   MIDCALL_URL=… MIDCALL_API_KEY=… OPENAI_API_KEY=… node chat.js

import { once } from "node:events";
import { createInterface } from "node:readline";

import { Client } from "midcall";
import WebSocket from "ws";

import { serveTools } from "./tools.js";

const url = process.env.OPENAI_REALTIME_URL ?? "wss://api.openai.com/v1/realtime?model=gpt-realtime";
const call = await new Client().startCall({ from_number: "+15550100" });
/** @type {Parameters<typeof serveTools>[2]} */
const tools = await call.tools("openai-realtime");
const socket = new WebSocket(url, { headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` } });
await once(socket, "open");
const served = serveTools(socket, call, tools);

/** @param {import("openai/resources/realtime/realtime").RealtimeClientEvent} event */
const send = (event) => socket.send(JSON.stringify(event));
send({ type: "session.update", session: { type: "realtime", output_modalities: ["text"] } });

socket.on("message", (data) => {
  /** @type {import("openai/resources/realtime/realtime").RealtimeServerEvent} */
  const event = JSON.parse(String(data));
  if (event.type === "response.output_text.done") console.log("agent:", event.text.replace(/\p{Cc}/gu, " "));
  if (event.type === "error") console.error(event.error);
});

const caller = createInterface({ input: process.stdin });
caller.on("line", (text) => {
  send({ type: "conversation.item.create", item: { type: "message", role: "user", content: [{ type: "input_text", text }] } });
  send({ type: "response.create" });
});
caller.on("close", () => socket.close());
await served;
caller.close();
