// The Node half of sdk_overhead.py, which runs it. Prints each contender's timings in ms.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";

import { Client } from "midcall";

const ARGUMENTS = { date: "2027-04-21" };
const { hostname, port } = new URL(process.env.MIDCALL_URL);
const call = await new Client().startCall();
const socket = connect(port, hostname).setEncoding("utf8");
const head = `POST /v1/calls/${call.id}/invoke HTTP/1.1\r\nHost: midcall\r\nAuthorization: Bearer ${process.env.MIDCALL_API_KEY}\r\n`;

const contenders = {
  async "bare socket"() {
    const body = JSON.stringify({ name: "search", arguments: ARGUMENTS, tool_call_id: randomUUID() });
    socket.write(`${head}Content-Length: ${body.length}\r\n\r\n${body}`);
    let answer = "";
    while (!answer.endsWith("}")) answer += await once(socket, "data");
    return answer.includes('"status":"ok"');
  },
  invoke: async () => (await call.invoke("search", ARGUMENTS)).status === "ok",
  "invoke, onSpeak": async () => (await call.invoke("search", ARGUMENTS, { onSpeak: console.error })).status === "ok",
};

const timings = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
for (let round = 0; round < Number(process.argv[2]); round++) {
  for (const [name, invoke] of Object.entries(contenders)) {
    const start = performance.now();
    if (!(await invoke())) throw new Error(`${name}: an invocation failed`);
    timings[name].push(performance.now() - start);
  }
}
socket.destroy();
await call.end();
console.log(JSON.stringify(timings));
