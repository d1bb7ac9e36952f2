// Picks the page for the address.
import { session } from "./api.js";
import { callPage } from "./call.js";
import { callsPage } from "./calls.js";
import { fill, h, slot } from "./dom.js";
import { eventsPage } from "./events.js";
import { poll } from "./live.js";
import { logPage, unknownPage } from "./log.js";
import { callout, empty } from "./parts.js";
import { applyTheme, shell } from "./shell.js";
import { signInPage } from "./sign-in.js";
import { toolPage, toolsPage } from "./tools.js";
import { tryPage } from "./try.js";

const ROUTES = [
  ["calls", /^#\/calls$/, callsPage],
  ["calls", /^#\/calls\/((?:[\w.:-]|%3A)+)$/, callPage],
  ["log", /^#\/log$/, logPage],
  ["tools", /^#\/tools$/, toolsPage],
  ["tools", /^#\/tools\/([\w-]+)$/, toolPage],
  ["tools", /^#\/tools\/([\w-]+)\/try$/, tryPage],
  ["unknown", /^#\/unknown$/, unknownPage],
  ["events", /^#\/events$/, eventsPage],
  [null, /^/, () => empty("unknown", "No such page", "Pick a section from the menu.")],
];

let frame = null;
let signedIn = new AbortController();
let onPage = new AbortController();

function showPage() {
  onPage.abort();
  onPage = new AbortController();
  if (!frame) return;
  const { signal } = onPage;
  const [href, search] = (location.hash || "#/calls").split("?");
  const [section, pattern, page] = ROUTES.find((route) => route[1].test(href));
  const problem = h("div.problem", { role: "alert" });
  const showProblem = slot(problem, (message) => (message ? callout("error", message) : h("span")));
  const report = (error) => (error?.status === 401 ? session.set(null) : showProblem(error?.message));
  // All that a page gets: its address, and ways to load once or repeatedly with failures reported.
  const view = {
    href,
    id: decodeURIComponent(pattern.exec(href)[1] ?? ""),
    query: Object.fromEntries(new URLSearchParams(search)),
    once: (load) => load().catch(report),
    live: (load, everyMs) => poll(signal, report, load, everyMs),
  };
  frame.show(section, problem, page(view));
}

function showSession() {
  signedIn.abort();
  signedIn = new AbortController();
  const who = session.get();
  frame = who && shell(who, signedIn.signal);
  fill(document.body, frame?.element ?? signInPage());
  showPage();
}

addEventListener("hashchange", showPage);
addEventListener("sessionchange", showSession);
applyTheme();
showSession();
