/** Checks the signatures that midcall, and the vendors it imitates, put on requests. */

import { createHmac, timingSafeEqual } from "node:crypto";

export type Signature =
  | "Midcall-Signature"
  | "X-Signature"
  | "X-ThunderPhone-Signature"
  | "X-ThunderPhone-Signature-V2"
  | "X-Retell-Signature"
  | "X-Audact-Signature"
  | "webhook-signature";

export interface SignedRequest {
  headers: Headers | Record<string, string | string[] | undefined>;
  /** The bytes as they came. */
  body: Uint8Array;
  method?: string;
  /** The undecoded path with its query. */
  path?: string;
  /**
   * The header to check. Default: `Midcall-Signature`. You choose it, and the request does not: else whoever replays
   * a request could drop the signature that has a time and keep one that has none.
   */
  signature?: Signature;
  /** How many seconds a signed time may be from now. Default: 300. */
  tolerance?: number;
  /** Unix seconds. */
  now?: number;
}

/** What a header asserts: that one of `digests` signs `before + body + after`, at `time` if the scheme has one. */
interface Claim {
  digests: string[];
  time?: string;
  before?: string;
  after?: string;
  ticksPerSecond?: number;
}

/** True if the chosen header signs this request with `secret`, or with one of a list of secrets. */
export function verify(secret: string | readonly string[], request: SignedRequest): boolean {
  const { body, signature = "Midcall-Signature", tolerance = 300, now = Date.now() / 1000 } = request;
  const keys = [secret].flat().map((each) => keyOf(each ?? "", signature));
  if (keys.length === 0 || keys.some((key) => key.length === 0)) throw new TypeError("the secret is empty");
  if (!(body instanceof Uint8Array)) throw new TypeError("`body` must be the request's raw bytes");
  const { digests, time, before = "", after = "", ticksPerSecond = 1 } = claimOf(signature, request);
  if (time !== undefined) {
    const isFresh = /^[0-9]{1,15}$/.test(time) && Math.abs(now - Number(time) / ticksPerSecond) <= tolerance;
    if (!isFresh) return false;
  }
  return keys.some((key) => {
    const hmac = createHmac("sha256", key).update(before).update(body).update(after);
    const ours = Buffer.from(hmac.digest(signature === "webhook-signature" ? "base64" : "hex"));
    return digests
      .map((digest) => Buffer.from(digest))
      .some((theirs) => theirs.length === ours.length && timingSafeEqual(ours, theirs));
  });
}

function claimOf(signature: Signature, { headers, method, path }: SignedRequest): Claim {
  const entries = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  const byName = new Map(entries.map(([name, value]) => [name.toLowerCase(), String(value ?? "")]));
  const header = (name: string) => byName.get(name.toLowerCase()) ?? "";
  const listed = (prefix: string, separator = ",") =>
    header(signature)
      .split(separator)
      .map((item) => item.trim())
      .filter((item) => item.startsWith(prefix))
      .map((item) => item.slice(prefix.length));
  // Two times, joined, are no number, and so are refused.
  const time = listed(signature === "X-Retell-Signature" ? "v=" : "t=").join(",");
  switch (signature) {
    case "X-Signature":
    case "X-ThunderPhone-Signature":
      return { digests: [header(signature)] };
    case "Midcall-Signature":
    case "X-ThunderPhone-Signature-V2": {
      if (method === undefined || path === undefined) {
        throw new TypeError(`${signature} covers \`method\` and \`path\`: pass both`);
      }
      const lines = [time, method.toUpperCase(), path];
      if (signature === "Midcall-Signature") lines.push(header("idempotency-key"), header("midcall-call-id"));
      return { digests: listed("v1="), time, before: `${lines.join("\n")}\n` };
    }
    case "X-Retell-Signature":
      return { digests: listed("d="), time, after: time, ticksPerSecond: 1000 };
    case "X-Audact-Signature":
      return { digests: listed("v1="), time, before: `${time}.` };
    case "webhook-signature": {
      const sent = header("webhook-timestamp");
      return { digests: listed("v1,", " "), time: sent, before: `${header("webhook-id")}.${sent}.` };
    }
    default:
      throw new TypeError(`${JSON.stringify(signature)} is not a signature that midcall knows`);
  }
}

function keyOf(secret: string, signature: Signature): Buffer {
  const isEncoded = signature === "webhook-signature" && secret.startsWith("whsec_");
  return isEncoded ? Buffer.from(secret.slice("whsec_".length), "base64") : Buffer.from(secret);
}
