// Picks the page for the address, and keeps each one's place in the history.
/** @import { Child } from "./base/types.js" */
import { fill } from "./base/dom.js";
import { addressOfTenant, currentSession, tenantInAddress } from "./base/session.js";
import { View } from "./base/view.js";
import { callPage } from "./pages/call.js";
import { callsPage } from "./pages/calls.js";
import { editorPage } from "./pages/editor.js";
import { eventsPage } from "./pages/events.js";
import { logPage } from "./pages/log.js";
import { otherTenantPage, signInPage } from "./pages/sign-in.js";
import { toolPage } from "./pages/tool.js";
import { toolsPage } from "./pages/tools.js";
import { tryPage } from "./pages/try.js";
import { unsettledPage } from "./pages/unsettled.js";
import { empty, heading } from "./parts/basics.js";
import { loadStatus } from "./parts/load-status.js";
import { applyTheme, shell } from "./shell.js";

/** @typedef {{ pattern: RegExp, section?: string, page: (view: View) => Child }} Route */

/** @type {Route[]} */
const ROUTES = [
  { pattern: /^#\/calls$/, section: "calls", page: callsPage },
  { pattern: /^#\/calls\/((?:[\w.:-]|%3A)+)$/, section: "calls", page: callPage },
  { pattern: /^#\/log$/, section: "log", page: logPage },
  { pattern: /^#\/tools$/, section: "tools", page: toolsPage },
  { pattern: /^#\/new-tool$/, section: "tools", page: editorPage },
  { pattern: /^#\/tools\/([\w-]+)$/, section: "tools", page: toolPage },
  { pattern: /^#\/tools\/([\w-]+)\/try$/, section: "tools", page: tryPage },
  { pattern: /^#\/tools\/([\w-]+)\/edit$/, section: "tools", page: editorPage },
  { pattern: /^#\/unknown$/, section: "unknown", page: unsettledPage },
  { pattern: /^#\/events$/, section: "events", page: eventsPage },
];

/** @type {Route} */
const NO_ROUTE = {
  pattern: /^/,
  page: () => [
    heading({ title: "No such page" }),
    empty("unknown", "Nothing is here", "Pick a section from the menu."),
  ],
};

/** @type {ReturnType<typeof shell> | null} */
let frame = null;
let signedIn = new AbortController();
let onPage = new AbortController();

/**
 * How far down each entry of the history was left.
 * @type {Map<number, number>}
 */
const scrolledTo = new Map();
let historyEntry = 0;

/** Notes where the last page was left, and gives where this one was. */
function swapScrollPosition() {
  scrolledTo.set(historyEntry, scrollY);
  historyEntry = history.state?.entry ?? Math.random();
  history.replaceState({ entry: historyEntry }, "");
  return scrolledTo.get(historyEntry) ?? 0;
}

function showPage() {
  onPage.abort();
  onPage = new AbortController();
  if (!frame) return;
  const address = location.hash || "#/calls";
  const [href] = address.split("?");
  const { pattern, section, page } = ROUTES.find((route) => route.pattern.test(href)) ?? NO_ROUTE;
  const status = loadStatus();
  let scrollBackTo = swapScrollPosition();
  const view = new View({
    signal: onPage.signal,
    address,
    id: decodeURIComponent(pattern.exec(href)?.[1] ?? ""),
    report(state) {
      status.show(state);
      if (state.isLoading || scrollBackTo === 0) return;
      scrollTo(0, scrollBackTo);
      scrollBackTo = 0;
    },
  });
  frame.show(section, page(view), status.element);
  status.show(view.state);
  scrollTo(0, 0);
}

/** @param {string} [reason] Why the last session ended. */
function showSession(reason) {
  signedIn.abort();
  signedIn = new AbortController();
  frame = null;
  const session = currentSession();
  if (session && !tenantInAddress()) {
    history.replaceState(history.state, "", addressOfTenant(session.home, location.hash));
  }
  if (!session) {
    fill(document.body, signInPage(reason));
  } else if (!session.isOperator && tenantInAddress() !== session.home) {
    fill(document.body, otherTenantPage(session));
  } else {
    frame = shell(session, new View({ signal: signedIn.signal }));
    fill(document.body, frame.element);
  }
  showPage();
}

history.scrollRestoration = "manual";
addEventListener("hashchange", showPage);
addEventListener("sessionchange", (event) => showSession(event instanceof CustomEvent ? event.detail : undefined));
applyTheme();
showSession();
