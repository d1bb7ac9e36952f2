// The HTTP API. The key travels in a header and never in a cookie, so another site cannot make a request with it.
/** @import { Page, Query } from "./types.js" */
import { parseAnswer } from "./json.js";
import { currentSession, endSession, tenantInAddress } from "./session.js";

const ROOT = new URL("../../v1/", import.meta.url);
const READ_TIMEOUT_MS = 6000;
const WRITE_TIMEOUT_MS = 20_000;
const MOST_TRIES_WHEN_LIMITED = 8;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {string} message
   * @param {string} [code]
   */
  constructor(status, message, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/**
 * An error as a sentence. The API's own begin in lower case.
 * @param {unknown} error
 */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^(?!midcall)./, (first) => first.toUpperCase()).replace(/\w$/, "$&.");
}

/**
 * A template tag that keeps each value to one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * `?a=b` for the values that are set.
 * @param {Query} values
 */
export function queryString(values) {
  const set = Object.entries(values).filter(([, value]) => value);
  const text = String(new URLSearchParams(set.map(([name, value]) => [name, String(value)])));
  return text && `?${text}`;
}

/**
 * @typedef {object} Options
 * @property {object} [body]
 * @property {Query} [query]
 * @property {number} [timeoutMs]
 * @property {string} [key] In place of the session's.
 */

/**
 * @param {string} method
 * @param {string} route
 * @param {Options} options
 */
async function send(method, route, { body, query = {}, timeoutMs, key }) {
  const session = currentSession();
  const headers = new Headers({ Authorization: `Bearer ${key ?? session?.key}` });
  if (session?.isOperator) headers.set("Midcall-Tenant", encodeURIComponent(tenantInAddress() ?? session.home));
  if (body) headers.set("Content-Type", "application/json");
  const signal = AbortSignal.timeout(timeoutMs ?? (method === "GET" ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS));
  const url = new URL(route + queryString(query), ROOT);
  try {
    const response = await fetch(url, { method, headers, body: JSON.stringify(body), cache: "no-store", signal });
    return { response, text: await response.text() };
  } catch {
    throw new ApiError(0, "midcall did not answer. Check that the server is running.");
  }
}

/**
 * Gives the answer's JSON. A key that has stopped working ends the session, whichever request finds that out.
 * @template [Answer=unknown]
 * @param {string} method
 * @param {string} route
 * @param {Options} options
 * @returns {Promise<Answer>}
 */
export async function request(method, route, options = {}) {
  const sentWith = currentSession()?.key;
  let { response, text } = await send(method, route, options);
  // A request that was refused for the tenant's rate did nothing, so it is safe to make again.
  for (let tries = 1; response.status === 429 && tries < MOST_TRIES_WHEN_LIMITED; tries += 1) {
    await new Promise((resolve) => setTimeout(resolve, 500 + 1000 * Math.random()));
    ({ response, text } = await send(method, route, options));
  }
  const answer = response.headers.get("Content-Type")?.includes("json") ? parseAnswer(text) : null;
  if (response.ok) return /** @type {Answer} */ (answer);
  if (response.status === 401 && sentWith && sentWith === currentSession()?.key) {
    endSession("The key that you signed in with no longer works.");
  }
  const refusal = /** @type {{ error?: { code: string, message: string } } | null} */ (answer)?.error;
  throw new ApiError(response.status, refusal?.message ?? `The server answered ${response.status}.`, refusal?.code);
}

/** @type {<Answer>(route: string, query?: Query) => Promise<Answer>} */
export const get = (route, query) => request("GET", route, { query });

/** @type {<Answer = unknown>(route: string, body?: object) => Promise<Answer>} */
export const post = (route, body = {}) => request("POST", route, { body });

/**
 * The items of a list, across its pages, up to about `most`.
 * @template Item
 * @param {string} route
 * @param {Query} query
 * @returns {Promise<Item[]>}
 */
export async function getAll(route, query = {}, most = 1000) {
  const items = [];
  let cursor = null;
  do {
    /** @type {Page<Item>} */
    const page = await get(route, { ...query, limit: 200, cursor });
    items.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor && items.length < most);
  return items;
}
