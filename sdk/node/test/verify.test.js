import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Client, verify } from "midcall";

import { KEY, ROOT, startEndpoint, startMidcall, toolsAt, until } from "./rig.js";

const { schemes } = JSON.parse(readFileSync(`${ROOT}/sdk/vectors.json`));
const SECRET = "whsec_bmV3LXNlY3JldC1vZi1lbm91Z2gtYnl0ZXM=";

for (const { request: base, cases } of schemes) {
  test(`the shared vectors of ${base.signature}`, () => {
    for (const each of cases) {
      const { secret, body, ...request } = { ...base, ...each };
      const entries = Object.entries({ ...base.headers, ...each.headers }).filter(([, value]) => value !== null);
      for (const headers of [Object.fromEntries(entries), new Headers(entries)]) {
        assert.equal(verify(secret, { ...request, headers, body: Buffer.from(body) }), each.valid, each.name);
      }
    }
  });
}

test("the author's mistakes throw", () => {
  const request = { headers: {}, body: Buffer.alloc(0), method: "GET", path: "/" };
  for (const secret of ["", [], undefined]) assert.throws(() => verify(secret, request), /empty/);
  assert.throws(() => verify("whsec_", { ...request, signature: "webhook-signature" }), /empty/);
  assert.throws(() => verify("s", { ...request, path: undefined }), /`path`/);
  assert.throws(() => verify("s", { ...request, body: { parsed: true } }), /raw bytes/);
  assert.throws(() => verify("s", { ...request, signature: "X-Other" }), /X-Other/);
});

test("live requests and notices", async (t) => {
  const ofTools = {
    audact: ["Midcall-Signature", "X-Signature"],
    thunderphone: ["Midcall-Signature", "X-ThunderPhone-Signature", "X-ThunderPhone-Signature-V2"],
    retell: ["Midcall-Signature", "X-Retell-Signature"],
  };
  const ofEvents = { standard: ["webhook-signature"], audact: ["X-Audact-Signature"] };
  const endpoint = await startEndpoint(t);
  const at = (kind, profile) => ({ profile, secret: SECRET, url: `${endpoint.url}/${kind}/${profile}?a=b%20c` });
  const server = await startMidcall(t, {
    tools: Object.keys(ofTools).map((name) => ({ ...toolsAt(endpoint.url)[0], name, ...at("tools", name) })),
    webhooks: Object.keys(ofEvents).map((profile) => at("events", profile)),
  });
  const call = await new Client({ url: server.url, key: KEY }).startCall();
  for (const name of Object.keys(ofTools)) await call.invoke(name, { slot: "Zoë" });
  for (const [kind, profiles] of Object.entries({ tools: ofTools, events: ofEvents })) {
    for (const [profile, signatures] of Object.entries(profiles)) {
      const request = await until(() => endpoint.to(`/${kind}/${profile}`)[0]);
      for (const signature of signatures) {
        const accepted = [SECRET, "another"].map((secret) => verify(secret, { ...request, signature }));
        assert.deepEqual(accepted, [true, false], `${signature} of ${profile} ${kind}`);
      }
    }
  }
});
