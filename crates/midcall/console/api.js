// The HTTP API. The key travels in a header and never in a cookie, so another site cannot make a request with it.
import { parseJson } from "./json.js";

const ROOT = new URL("../v1/", import.meta.url);

/** Who is signed in to this tab: `{key, tenant?}`, or null. Only the operator has a `tenant`. */
export const session = {
  get: () => JSON.parse(sessionStorage.getItem("midcall")),
  set(value) {
    sessionStorage.setItem("midcall", JSON.stringify(value));
    dispatchEvent(new Event("sessionchange"));
  },
};

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A template tag that keeps each value to one segment of a path. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** `?a=b` for the values that are set. */
export function queryString(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return text && `?${text}`;
}

export async function request(method, route, { body, query = {}, as = session.get() } = {}) {
  const headers = { Authorization: `Bearer ${as?.key}` };
  if (as?.tenant) headers["Midcall-Tenant"] = as.tenant;
  if (body) headers["Content-Type"] = "application/json";
  const options = { method, headers, body: body && JSON.stringify(body), cache: "no-store" };
  const response = await fetch(new URL(route + queryString(query), ROOT), options).catch(() => {
    throw new ApiError(0, "midcall did not answer. Check that the server is running.");
  });
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? parseJson(await response.text()) : null;
  if (response.ok) return answer;
  throw new ApiError(response.status, answer?.error?.message ?? `The server answered ${response.status}.`);
}

export const get = (route, query) => request("GET", route, { query });
export const post = (route, body = {}) => request("POST", route, { body });

/** The items of a list, across its pages, up to about `most`. */
export async function getAll(route, query = {}, most = 1000) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(route, { ...query, limit: 200, cursor });
    items.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor && items.length < most);
  return items;
}
