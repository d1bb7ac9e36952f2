// Numbers, times and callers as people read them.
/** @import { Call } from "./types.js" */

export const NONE = "–";

/** @param {number | null} ms */
export function duration(ms) {
  if (ms === null) return NONE;
  if (ms < 10) return `${ms.toFixed(1)} ms`;
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString();

/** @type {(number: number, noun: string) => string} */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number | null} share */
export function percent(share) {
  if (share === null) return NONE;
  return share > 0 && share < 0.001 ? "<0.1%" : `${Number((share * 100).toFixed(1))}%`;
}

/**
 * The time of day, with the date unless that is today.
 * @param {string} text
 */
export function moment(text, { seconds = true } = {}) {
  const date = new Date(text);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, {
    ...(isToday ? {} : { month: "short", day: "numeric" }),
    hour: "2-digit",
    minute: "2-digit",
    second: seconds ? "2-digit" : undefined,
    hourCycle: "h23",
  });
}

/**
 * The person at the other end, who in an outbound call is the one who was called.
 * @param {Call} call
 */
export function caller(call) {
  if (call.metadata.source === "console") return "Tried in the console";
  const number = call.direction === "outbound" ? call.to_number : call.from_number;
  return number || call.origin_domain || "Unknown caller";
}
