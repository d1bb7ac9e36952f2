// The first page: takes a key, and finds out whose it is.
import { request, session } from "./api.js";
import { fill, h } from "./dom.js";
import { callout, field } from "./parts.js";

async function identify(key) {
  try {
    await request("GET", "calls", { query: { limit: 1 }, as: { key } });
    return { key };
  } catch (error) {
    if (error.status === 401) throw new Error("This server does not know that key.", { cause: error });
    const tenants = await request("GET", "tenants", { as: { key } }).catch(() => Promise.reject(error));
    return { key, tenant: (tenants.data.find((tenant) => tenant.default) ?? tenants.data[0]).id };
  }
}

export function signInPage() {
  document.title = "Sign in · midcall";
  const key = h("input.mono", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
    pattern: " *[!-~]+ *",
    title: "A key has no spaces or accents",
  });
  const problem = h("div", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    identify(key.value.trim()).then(session.set, (error) => fill(problem, callout("error", error.message)));
  };
  return h(
    "main.sign-in",
    {},
    h(
      "form.card.stack",
      { onsubmit },
      h("img", { src: "console/logo.svg", alt: "", width: 40, height: 40 }),
      h("div", {}, h("h1", {}, "Sign in to midcall"), h("p.muted", {}, "See what your agent's tools did, and why.")),
      field("API key", key),
      problem,
      h("button.primary", {}, "Sign in"),
      h(
        "p.help",
        {},
        "Use a manage key or the operator's: the ones shown at the server's first start, or set as ",
        h("code", {}, "MIDCALL_API_KEY"),
        " and ",
        h("code", {}, "MIDCALL_ADMIN_KEY"),
        ". The key stays in this tab.",
      ),
    ),
  );
}
