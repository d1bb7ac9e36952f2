// What surrounds every page: the navigation, the tenant, the theme.
import { get, getAll, session } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { poll } from "./live.js";
import { select } from "./parts.js";

const SECTIONS = [
  ["calls", "Calls"],
  ["log", "Log"],
  ["tools", "Tools"],
  ["unknown", "To settle"],
  ["events", "Events"],
];

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("midcall-theme") ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if (localStorage.getItem("midcall-theme")) localStorage.removeItem("midcall-theme");
  else localStorage.setItem("midcall-theme", system === "dark" ? "light" : "dark");
  applyTheme();
}

function tenantPicker({ key, tenant }) {
  const holder = h("div.tenant");
  const onchange = (event) => {
    history.pushState(null, "", "#/calls");
    session.set({ key, tenant: event.target.value });
  };
  const show = (options) => fill(holder, select({ "aria-label": "Tenant", onchange }, options, tenant));
  getAll("tenants", {}, 10_000).then(
    (tenants) => show(tenants.map(({ id, name }) => [id, name])),
    () => show([[tenant, tenant]]),
  );
  return holder;
}

function unknownCount(signal) {
  const counter = h("span.counter");
  const load = async () => {
    const { data, next_cursor: more } = await get("invocations", { status: "unknown", limit: 9 });
    counter.textContent = data.length > 0 ? `${data.length}${more ? "+" : ""}` : "";
  };
  // The page beside it reports a server that is away.
  poll(signal, () => {}, load, 5000);
  return counter;
}

const quietButton = (name, label, onclick) => h("button.quiet", { onclick }, icon(name), h("span", {}, label));

/** The frame for a session. `show` puts a page in it. */
export function shell(who, signal) {
  const main = h("main", { tabindex: -1 });
  const links = SECTIONS.map(([name, label]) =>
    h("a", { href: `#/${name}` }, icon(name), label, name === "unknown" && unknownCount(signal)),
  );
  const sidebar = h(
    "header.sidebar",
    {},
    h("div.brand", {}, h("img", { src: "console/logo.svg", alt: "", width: 26, height: 26 }), "midcall"),
    who.tenant && tenantPicker(who),
    h("nav", { "aria-label": "Sections" }, links),
    h(
      "div.account",
      {},
      quietButton("theme", "Switch theme", switchTheme),
      quietButton("leave", "Sign out", () => session.set(null)),
    ),
  );
  return {
    element: h("div.shell", {}, sidebar, main),
    show(section, ...page) {
      links.forEach((link, index) => (link.ariaCurrent = SECTIONS[index][0] === section ? "page" : null));
      fill(main, page).focus({ preventScroll: true });
      scrollTo(0, 0);
    },
  };
}
