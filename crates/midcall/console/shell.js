// What surrounds every page: the navigation, the tenant, the theme.
/** @import { Child, Entry, Page, Session, Tenant } from "./base/types.js" */
/** @import { View } from "./base/view.js" */
/** @import { IconName } from "./parts/icons.js" */
import { ApiError, get, getAll, path } from "./base/api.js";
import { fill, h, slot } from "./base/dom.js";
import { addressOfTenant, endSession, tenantInAddress } from "./base/session.js";
import { select } from "./parts/basics.js";
import { icon } from "./parts/icons.js";

/** @type {{ name: IconName, label: string }[]} */
const SECTIONS = [
  { name: "calls", label: "Calls" },
  { name: "log", label: "Log" },
  { name: "tools", label: "Tools" },
  { name: "unknown", label: "To settle" },
  { name: "events", label: "Events" },
];
const EVERY_MS = 5000;
const MOST_TENANTS = 10_000;

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("midcall-theme") ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if (localStorage.getItem("midcall-theme")) localStorage.removeItem("midcall-theme");
  else localStorage.setItem("midcall-theme", system === "dark" ? "light" : "dark");
  applyTheme();
}

function signOut() {
  // The next key may be another tenant's.
  history.replaceState(null, "", location.pathname);
  endSession();
}

/**
 * @param {string} id
 * @returns {Promise<string>}
 */
async function nameOfTenant(id) {
  try {
    return /** @type {Tenant} */ (await get(path`tenants/${id}`)).name;
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return "No such tenant";
    throw error;
  }
}

/**
 * Its chosen entry is always the tenant in the address, even one that is not in the list.
 * @param {View} view
 */
function tenantPicker(view) {
  const chosen = tenantInAddress() ?? "";
  const picker = slot((/** @type {{ value: string, label: string }[]} */ options) => {
    const menu = select({ "aria-label": "Tenant", autocomplete: "off" }, options, chosen);
    menu.onchange = () => {
      const address = addressOfTenant(menu.value);
      // The browser may keep this page for Back.
      menu.value = chosen;
      location.assign(address);
    };
    return menu;
  });
  /** @type {Tenant[] | undefined} */
  let tenants;
  view.live(async () => {
    tenants ??= await getAll("tenants", {}, MOST_TENANTS);
    const others = tenants.filter(({ id }) => id !== chosen).map(({ id, name }) => ({ value: id, label: name }));
    picker.show([{ value: chosen, label: await nameOfTenant(chosen) }, ...others]);
  }, EVERY_MS);
  return h("div.tenant", {}, picker.element);
}

/** @param {View} view */
function unsettledCount(view) {
  const counter = h("span.counter");
  view.live(async () => {
    /** @type {Page<Entry>} */
    const { data, next_cursor: more } = await get("invocations", { status: "unknown", limit: 9 });
    counter.textContent = data.length > 0 ? `${data.length}${more ? "+" : ""}` : "";
  }, EVERY_MS);
  return counter;
}

/** @type {(name: IconName, label: string, onclick: () => void) => HTMLElement} */
const quietButton = (name, label, onclick) => h("button.quiet", { onclick }, icon(name), h("span", {}, label));

/**
 * The frame for a session. Its own failures to load go unsaid, since the page beside it reports the same.
 * @param {Session} session
 * @param {View} view
 */
export function shell(session, view) {
  const main = h("main", { tabindex: -1 });
  const links = SECTIONS.map(({ name, label }) =>
    h("a", { href: `#/${name}` }, icon(name), label, name === "unknown" && unsettledCount(view)),
  );
  const sidebar = h(
    "header.sidebar",
    {},
    h("div.brand", {}, h("img", { src: "console/logo.svg", alt: "", width: 26, height: 26 }), "midcall"),
    session.isOperator && tenantPicker(view),
    h("nav", { "aria-label": "Sections" }, links),
    h("div.account", {}, quietButton("theme", "Switch theme", switchTheme), quietButton("leave", "Sign out", signOut)),
  );
  return {
    element: h("div.shell", {}, sidebar, main),
    /**
     * @param {string | undefined} section
     * @param {Child[]} page
     */
    show(section, ...page) {
      links.forEach((link, index) => (link.ariaCurrent = SECTIONS[index].name === section ? "page" : null));
      fill(main, page).focus({ preventScroll: true });
    },
  };
}
