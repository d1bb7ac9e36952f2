// Asks before doing something that cannot be taken back.
/** @import { Child } from "../base/types.js" */
import { messageOf } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { refresh } from "../base/view.js";
import { callout } from "./basics.js";

/**
 * Opens a modal question, which closes when its page is left.
 * @param {object} question
 * @param {AbortSignal} question.signal The page's.
 * @param {string} question.title
 * @param {Child} question.content
 * @param {string} question.yes
 * @param {() => unknown} question.act Runs on a yes. If it fails, the dialog stays open and says why.
 */
export function ask({ signal, title, content, yes, act }) {
  if (signal.aborted || document.querySelector("dialog[open]")) return;
  const problem = h("div", { role: "alert" });
  const confirm = h("button.primary", {}, yes);
  const close = () => dialog.close();
  const cancel = h("button", { type: "button", autofocus: true, onclick: close }, "Cancel");
  const form = h("form.stack", {}, h("h2", {}, title), content, problem, h("div.actions", {}, cancel, confirm));
  form.onsubmit = async (event) => {
    event.preventDefault();
    // Once the request is out, nothing can cancel it.
    confirm.disabled = cancel.disabled = true;
    try {
      await act();
      close();
    } catch (error) {
      fill(problem, callout("error", messageOf(error)));
      confirm.disabled = cancel.disabled = false;
    }
    refresh();
  };
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  // The second half of the double click that opened it must not answer it.
  dialog.addEventListener("click", (click) => click.detail > 1 && click.target === confirm && click.preventDefault());
  signal.addEventListener("abort", close);
  document.body.append(dialog);
  dialog.showModal();
}
