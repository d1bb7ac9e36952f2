// Asks before doing something that cannot be taken back.
import { fill, h } from "./dom.js";
import { refresh } from "./live.js";
import { callout } from "./parts.js";

/** Opens a modal question. `act` runs on a yes; if it fails, the dialog stays open and says why. */
export function ask({ title, content, yes, act }) {
  const problem = h("div", { role: "alert" });
  const confirm = h("button.primary", {}, yes);
  const cancel = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await act();
      dialog.close();
      refresh();
    } catch (error) {
      fill(problem, callout("error", error.message));
      confirm.disabled = false;
    }
  };
  const form = h(
    "form.stack",
    { onsubmit },
    h("h2", {}, title),
    content,
    problem,
    h("div.actions", {}, cancel, confirm),
  );
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}
