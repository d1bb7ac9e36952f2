// What every page says while it loads, and when it cannot.
/** @import { LoadState } from "../base/view.js" */
import { ApiError, messageOf } from "../base/api.js";
import { h, slot } from "../base/dom.js";
import { callout, empty } from "./basics.js";

/** @typedef {{ isLoading: boolean, missing?: string, problem?: string, advice: string }} Shown */

/** @param {Shown} shown */
function draw({ isLoading, missing, problem, advice }) {
  if (missing) {
    return h("div.card.missing", {}, empty("unknown", missing, "It may have been deleted, or the link may be wrong."));
  }
  // It floats, so that nothing moves under a pointer when it comes or goes.
  if (problem) return h("div.problem", { role: "alert" }, callout("error", problem, h("p", {}, advice)));
  return isLoading && h("p.loading.muted", { role: "status" }, "Loading…");
}

export function loadStatus() {
  const { element, show } = slot(draw);
  element.classList.add("load-status");
  return {
    element,
    /** @param {LoadState} state */
    show({ isLoading, hasContent, error }) {
      const message = error ? messageOf(error) : undefined;
      const status = error instanceof ApiError ? error.status : 0;
      const outdated = hasContent ? "What you see may be out of date. " : "";
      const advice = status === 400 ? "" : `${outdated}This page keeps trying.`;
      show({ isLoading, advice, ...(status === 404 ? { missing: message } : { problem: message }) });
    },
  };
}
