// A text area with numbered lines, and faults listed by their lines.
/** @import { Fault } from "../base/types.js" */
import { fill, h } from "../base/dom.js";

const FEWEST_LINES = 16;

/**
 * @param {string} label
 * @param {() => void} onchange
 */
export function textEditor(label, onchange) {
  const input = h("textarea.mono", { "aria-label": label, wrap: "off", spellcheck: "false", autocapitalize: "off" });
  const gutter = h("div.gutter.mono", { "aria-hidden": "true" });
  const list = h("ul.faults", { "aria-label": "Faults", "aria-live": "polite" });
  /** @type {Fault[]} */
  let faults = [];

  const drawLines = () => {
    const lines = input.value.split("\n");
    const isFaulty = (/** @type {number} */ number) => faults.some(({ line }) => line === number);
    input.rows = Math.max(lines.length + 1, FEWEST_LINES);
    fill(
      gutter,
      lines.map((_, index) => h(isFaulty(index + 1) ? "div.faulty" : "div", {}, String(index + 1))),
    );
  };

  /** @param {number} line */
  const selectLine = (line) => {
    const lines = input.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((length, text) => length + text.length + 1, 0);
    input.focus();
    input.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    gutter.children[line - 1]?.scrollIntoView({ block: "center" });
  };

  /** @param {Fault} fault */
  const faultItem = ({ line, message }) => {
    const place = line !== null && h("button", { type: "button", onclick: () => selectLine(line) }, `Line ${line}`);
    return h("li", {}, place, h("span", {}, message));
  };

  input.oninput = () => {
    drawLines();
    onchange();
  };
  return {
    element: [h("div.editor", {}, gutter, input), list],
    get text() {
      return input.value;
    },
    set text(text) {
      input.value = text;
      drawLines();
    },
    /** @param {Fault[]} found */
    showFaults(found) {
      faults = found;
      drawLines();
      fill(list, faults.map(faultItem));
    },
  };
}
