// The yardstick: the least that a hand-written gateway does. It has no keys, no validation and no log.
// Usage: node node_gateway.js PORT ENDPOINT_URL
import { createHmac } from "node:crypto";
import { Agent, createServer, request } from "node:http";

const [port, url] = process.argv.slice(2);
const { hostname, port: endpointPort, pathname } = new URL(url);
const agent = new Agent({ keepAlive: true });

function whole(stream, then) {
  const parts = [];
  stream.on("data", (part) => parts.push(part));
  stream.on("end", () => then(Buffer.concat(parts).toString()));
}

function describe(body) {
  return { "content-type": "application/json", "content-length": Buffer.byteLength(body) };
}

createServer((incoming, outgoing) =>
  whole(incoming, (text) => {
    const invocation = JSON.parse(text);
    const body = JSON.stringify(invocation.arguments);
    const headers = describe(body);
    headers["x-signature"] = createHmac("sha256", "a-benchmark-secret").update(body).digest("hex");
    request({ hostname, port: endpointPort, path: pathname, method: "POST", agent, headers }, (answer) =>
      whole(answer, (output) => {
        const result = JSON.stringify({ tool_call_id: invocation.tool_call_id, output });
        outgoing.writeHead(200, describe(result)).end(result);
      }),
    ).end(body);
  }),
).listen(Number(port), "127.0.0.1");
