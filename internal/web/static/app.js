// Keeps the page current. The token travels in a header that only this script can set, never in a cookie,
// so another site cannot make the browser act with it.
/** @import {Choices} from "./timeline.js" */
/** @import {Detail, Overview} from "./types.js" */
import { show } from "./dom.js";
import { runs, servers, totals } from "./overview.js";
import { badge, empty, isLive, linkTo } from "./parts.js";
import { runView } from "./run.js";

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(name: string) => string | undefined} */
const fromAddress = (name) => new URLSearchParams(location.hash.slice(1)).get(name) || undefined;
const tokenInput = /** @type {HTMLInputElement} */ (byId("token"));

class Unauthorized extends Error {}
/** The proxy's own answer, as opposed to a failure to reach it. */
class Refused extends Error {}

/** @param {string} path @param {RequestInit} options @returns {Promise<Response>} */
async function api(path, options) {
  const token = sessionStorage.getItem("token");
  if (token && /[^ -~]/.test(token)) throw new Unauthorized(); // no header could carry it
  const response = await fetch(`api/${path}`, { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) throw new Refused(await response.text());
  return response;
}

/** @type {Detail | undefined} */
let detail;
/** @type {Map<string, Choices>} by run */
const choices = new Map();

/** @param {string} id @returns {Choices} */
function choicesFor(id) {
  const known = choices.get(id) ?? { open: new Map() };
  choices.set(id, known);
  return known;
}

/** @param {Detail} shown */
function showRun(shown) {
  detail = shown;
  show(byId("run"), runView(shown, choicesFor(shown.run.id)));
}

/** @param {string} id @param {Overview} overview @param {AbortSignal} signal */
async function updateRun(id, overview, signal) {
  // A run that has ended is read again only if the list shows that it has changed.
  const listed = overview.runs?.find((run) => run.id === id);
  if (listed && !isLive(listed) && JSON.stringify(listed) === JSON.stringify(detail?.run)) return;
  try {
    showRun(await (await api(`runs/${encodeURIComponent(id)}`, { signal })).json());
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    detail = undefined;
    show(byId("run"), empty(error.message));
  }
}

/** @param {AbortSignal} signal */
async function update(signal) {
  /** @type {Overview} */
  const overview = await (await api("overview", { signal })).json();
  const id = fromAddress("run") ?? overview.runs?.[0].id;
  if (id) {
    // The address keeps the choice, or a newer run would slip in beneath the Cancel button.
    if (!fromAddress("run")) history.replaceState(null, "", linkTo(id));
    await updateRun(id, overview, signal);
  } else {
    detail = undefined;
    show(byId("run"), empty("Call run_agent or run_workflow, and the run appears here."));
  }
  show(byId("connection"), badge("live"));
  show(byId("version"), overview.version);
  show(byId("totals"), totals(overview));
  show(byId("servers"), servers(overview));
  show(byId("runs"), runs(overview, detail?.run.parent ?? id));
  byId("sign-in").hidden = true;
  byId("main").hidden = false;
}

let round = new AbortController();
let timer = 0;

/** Updates the page now, and every second while it is visible. */
async function refresh() {
  clearTimeout(timer);
  round.abort();
  const { signal } = (round = new AbortController());
  try {
    await update(AbortSignal.any([signal, AbortSignal.timeout(30_000)]));
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Unauthorized) return askForToken();
    show(byId("connection"), badge("offline"));
  }
  if (!document.hidden) timer = setTimeout(refresh, 1000);
}

function askForToken() {
  byId("main").hidden = true;
  show(byId("connection"));
  byId("sign-in").hidden = false;
  byId("refused").hidden = !sessionStorage.getItem("token");
  tokenInput.focus();
}

/** Takes a token out of the address, where the link that `ui` prints puts it, and shows the run that the address names. */
async function navigate() {
  const token = fromAddress("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
  show(byId("notice"));
  const from = detail?.run.id;
  await refresh();
  // The link that had the focus may be gone, and the run's heading out of sight.
  if (from && from !== detail?.run.id) {
    byId("run").focus({ preventScroll: true });
    byId("run").querySelector("h2")?.scrollIntoView({ block: "nearest" });
  }
}

/** @param {string} id */
async function cancel(id) {
  try {
    await api(`runs/${encodeURIComponent(id)}/cancel`, { method: "POST" });
    show(byId("notice"));
  } catch (error) {
    show(byId("notice"), `The run was not cancelled. ${error instanceof Refused ? error.message : "The proxy did not take the request."}`);
  }
  await refresh();
}

byId("run").addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("button");
  if (!button || !detail) return;
  const { cancel: id, phase, filter } = button.dataset;
  if (id) return cancel(id);
  const chosen = choicesFor(detail.run.id);
  if (phase !== undefined) chosen.open.set(phase, button.ariaExpanded !== "true");
  if (filter) chosen.status = chosen.status === filter ? undefined : filter;
  showRun(detail);
});

byId("skip").addEventListener("click", () => byId("run").focus());

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", tokenInput.value.trim());
  tokenInput.value = "";
  refresh();
});

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
