// Numbers and times as people read them.

export const NONE = "–";

export function duration(ms) {
  if (ms === null || ms === undefined) return NONE;
  if (ms < 10) return `${ms.toFixed(1)} ms`;
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

export const count = (number) => number.toLocaleString();
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function percent(share) {
  if (share === null) return NONE;
  return share > 0 && share < 0.001 ? "<0.1%" : `${Number((share * 100).toFixed(1))}%`;
}

/** The time of day, with the date unless that is today. */
export function moment(text, { seconds = true } = {}) {
  const date = new Date(text);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  const clock = { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined, hourCycle: "h23" };
  return date.toLocaleString(undefined, { ...day, ...clock });
}

export function caller(call) {
  if (call.metadata?.source === "console") return "Tried in the console";
  return call.from_number ?? call.origin_domain ?? "Unknown caller";
}
