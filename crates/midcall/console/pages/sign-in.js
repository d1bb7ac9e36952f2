// The first page: takes a key, and finds out whose it is.
/** @import { Session, Tenant } from "../base/types.js" */
import { ApiError, messageOf, request } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { addressOfTenant, beginSession, endSession } from "../base/session.js";
import { callout, field, setTitle } from "../parts/basics.js";

/** @param {string} key The operator's. */
async function defaultTenant(key) {
  /** @type {string | null} */
  let cursor = null;
  for (;;) {
    /** @type {{ data: Tenant[], next_cursor: string | null }} */
    const page = await request("GET", "tenants", { key, query: { limit: 200, cursor } });
    const found = page.data.find((tenant) => tenant.default);
    if (found || !page.next_cursor) return (found ?? page.data[0]).id;
    cursor = page.next_cursor;
  }
}

/**
 * @param {string} key
 * @returns {Promise<Session>}
 */
async function identify(key) {
  try {
    /** @type {{ tenant_id: string }} */
    const settings = await request("GET", "settings", { key });
    return { key, isOperator: false, home: settings.tenant_id };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.status === 401) throw new Error("This server does not know that key.", { cause: error });
    if (error.code !== "forbidden") throw error;
    return { key, isOperator: true, home: await defaultTenant(key).catch(() => Promise.reject(error)) };
  }
}

const logo = () => h("img", { src: "console/logo.svg", alt: "", width: 40, height: 40 });

/**
 * For a link that names one tenant, opened with another's key.
 * @param {Session} session
 */
export function otherTenantPage({ home }) {
  setTitle("Another tenant");
  return h(
    "main.sign-in",
    {},
    h(
      "div.card.stack",
      {},
      logo(),
      h("div", {}, h("h1", {}, "This link is for another tenant"), h("p.muted", {}, "Your key cannot open it.")),
      h("a.button.primary", { href: addressOfTenant(home) }, "Go to your own calls"),
      h("button", { onclick: () => endSession() }, "Use another key"),
    ),
  );
}

/** @param {string} [reason] Why the last session ended. */
export function signInPage(reason) {
  setTitle("Sign in");
  const key = h("input.mono", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
    pattern: " *[!-~]+ *",
    title: "A key has no spaces or accents",
  });
  const problem = h("div", { role: "alert" }, reason && callout("error", reason));
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    identify(key.value.trim()).then(beginSession, (error) => fill(problem, callout("error", messageOf(error))));
  };
  return h(
    "main.sign-in",
    {},
    h(
      "form.card.stack",
      { onsubmit },
      logo(),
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
