// Line icons on a 24-unit grid.
import { svg } from "../base/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";
const PATHS = {
  calls: "M4 10v4M8 7v10M12 4v16M16 8v8M20 11v2",
  log: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  tools: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5l8-4.5M12 12v9",
  events: "M21 3L3 10l7 4l4 7zM10 14L21 3",
  ok: `${RING}M8 12.5l3 3l5-6`,
  error: `${RING}M9 9l6 6M15 9l-6 6`,
  unknown: `${RING}M9.5 9.5a2.5 2.5 0 1 1 3.5 2.3c-.7.4-1 .9-1 1.7M12 17h.01`,
  pending: `${RING}M12 7v5l3 2`,
  next: "M9 6l6 6l-6 6",
  theme: `${RING}M12 3v18M12 9l5-4M12 14l8-6M12 19l9-7`,
  leave: "M10 4H5v16h5M10 12h11M17 8l4 4l-4 4",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
