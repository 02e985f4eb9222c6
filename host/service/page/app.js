// Shows the view that the address names, once there is a token.

import { Refusal, connection, get, patiently } from "./api.js";
import { button, h, present } from "./dom.js";
import { field, form, group, input } from "./forms.js";
import { memory } from "./memory.js";
import { complain, notify, showConnection } from "./notices.js";
import { forgetToken, keepToken, token } from "./token.js";
import { auditView } from "./views/audit.js";
import { compareView } from "./views/compare.js";
import { datasetsView } from "./views/datasets.js";
import { historyView } from "./views/history.js";
import { importView } from "./views/import.js";
import { listView } from "./views/list.js";
import { newView } from "./views/new.js";
import { pluginsView } from "./views/plugins.js";
import { runView } from "./views/run.js";
import { schedulesView } from "./views/schedules.js";
import { seriesFormView, seriesListView } from "./views/series.js";
import { targetsView } from "./views/targets.js";
import { teamsView } from "./views/teams.js";
import { webhooksView } from "./views/webhooks.js";

/** @import { Child, Visit } from "./dom.js" */
/** @import { Caller } from "./types.js" */

/** A view that asks for nothing would not notice a lost connection or a revoked token. */
const HEARTBEAT_MS = 10_000;

/** @type {Record<string, (visit: Visit) => Promise<Child[]>>} */
const VIEWS = {
  benchmarks: (visit) => (visit.parts[1] ? runView(visit) : listView(visit)),
  new: newView,
  import: importView,
  compare: compareView,
  series: (visit) => (visit.parts[1] ? historyView(visit) : seriesListView()),
  "edit-series": seriesFormView,
  schedules: schedulesView,
  targets: targetsView,
  datasets: datasetsView,
  plugins: pluginsView,
  teams: teamsView,
  webhooks: webhooksView,
  audit: auditView,
};

const SECTIONS = {
  benchmarks: "Benchmarks",
  series: "Series",
  schedules: "Schedules",
  targets: "Targets",
  datasets: "Data sets",
  plugins: "Plugins",
};
const ADMINS_SECTIONS = { teams: "Teams", webhooks: "Webhooks", audit: "Audit log" };

let leaving = new AbortController();

/** @param {Child[]} links @param {Child[]} content */
function show(links, content) {
  const main = document.querySelector("main");
  document.querySelector("nav")?.replaceChildren(...present(links));
  main?.replaceChildren(...present(content));
  main?.focus({ preventScroll: true });
  scrollTo(0, 0);
  document.title = `${document.querySelector("h1")?.textContent} · loadcell`;
}

/** @param {string} [reason] */
function askForToken(reason) {
  leaving.abort();
  forgetToken();
  const control = input("token", "", { type: "password", required: true, autocomplete: "current-password" });
  const help = "An admin makes your team's. The admin's own was printed at the service's first start";
  async function signIn() {
    keepToken(control.value.trim());
    try {
      await get("/me");
    } catch (error) {
      forgetToken();
      const isUnknown = error instanceof Refusal && error.status === 401;
      throw isUnknown ? new Refusal(401, { message: "That token is not known here." }) : error;
    }
    reload();
  }
  const why = reason && h("p", { className: "problem", role: "alert" }, reason);
  show([], [h("h1", {}, "Sign in"), why, form("Sign in", signIn, group("Your team", field("Token", control, help)))]);
  control.focus();
}

/** @param {Caller} me @param {string} section */
function navigation(me, section) {
  const sections = Object.entries({ ...SECTIONS, ...(me.is_admin ? ADMINS_SECTIONS : {}) });
  const links = sections.map(([name, label]) =>
    h("a", { href: `#/${name}`, ariaCurrent: name === section ? "page" : null }, label),
  );
  return [...links, button(`Sign out ${me.team}`, () => askForToken())];
}

/** A form that is left and returned to is the same element, so all that was typed is still there. @param {Visit} visit */
async function contentOf(visit) {
  const view = VIEWS[visit.parts[0]];
  const kept = visit.memory.get("form");
  if (kept?.token === token()) return kept.content;
  try {
    const content = await patiently(() => view(visit), visit.signal);
    const keep = () => visit.memory.set("form", { token: token(), content });
    for (const part of content) {
      if (part instanceof HTMLFormElement && part.classList.contains("draft")) part.addEventListener("input", keep);
    }
    return content;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return [h("h1", {}, "This cannot be shown"), h("p", { className: "card" }, error.message)];
  }
}

async function visit() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  notify("");
  if (!token()) return askForToken();
  const address = new URL(location.hash.slice(2), "page:/");
  const parts = address.pathname.slice(1).split("/");
  if (!Object.hasOwn(VIEWS, parts[0])) parts[0] = "benchmarks";
  try {
    /** @type {Caller} */
    const me = await patiently(() => get("/me", signal), signal);
    const content = await contentOf({ me, parts, query: address.searchParams, signal, memory: memory(), reload });
    if (!signal.aborted) show(navigation(me, parts[0]), content);
  } catch (error) {
    if (!signal.aborted) complain(error);
  }
}

function reload() {
  memory().delete("form");
  visit();
}

function checkConnection() {
  // A failure reaches the user through the connection's events.
  if (!document.hidden && !leaving.signal.aborted) get("/me").catch(() => {});
}

connection.addEventListener("answered", () => showConnection(false));
connection.addEventListener("unreachable", () => showConnection(true));
connection.addEventListener("unknown-token", () => {
  if (!leaving.signal.aborted) askForToken("Your token is no longer valid. Ask an admin for another.");
});
addEventListener("offline", checkConnection);
addEventListener("online", checkConnection);
setInterval(checkConnection, HEARTBEAT_MS);
addEventListener("hashchange", visit);
visit();
