// Who is signed in to this tab, and whose data it shows.
//
// The key stays in the tab. The tenant is in the address, before the `#`, so that every link on a page carries it.
/** @import { Session } from "./types.js" */

const STORED_AS = "midcall-session";

/** @returns {Session | null} */
export const currentSession = () => JSON.parse(sessionStorage.getItem(STORED_AS) ?? "null");

/** @param {Session} session */
export function beginSession(session) {
  sessionStorage.setItem(STORED_AS, JSON.stringify(session));
  dispatchEvent(new CustomEvent("sessionchange"));
}

/** @param {string} [reason] Shown on the sign-in page. */
export function endSession(reason) {
  sessionStorage.removeItem(STORED_AS);
  dispatchEvent(new CustomEvent("sessionchange", { detail: reason }));
}

export const tenantInAddress = () => new URLSearchParams(location.search).get("tenant");

/** @param {string} tenant */
export const addressOfTenant = (tenant, hash = "#/calls") => `?${new URLSearchParams({ tenant })}${hash}`;
