// The totals, the servers and the list of runs.
/** @import {Child} from "./dom.js" */
/** @import {Overview, Proxy, Server} from "./types.js" */
import { el } from "./dom.js";
import { ago, badge, compact, count, dotted, empty, exact, isLive, linkTo, nameOf, sum, tokens } from "./parts.js";

/** @param {Overview} overview @returns {Child} */
export function totals({ proxies = [], runs = [] }) {
  const servers = proxies.flatMap((proxy) => proxy.servers ?? []).filter((server) => server.state !== "disabled");
  return [
    ["Servers ready", `${servers.filter((server) => server.state === "ready").length} / ${servers.length}`],
    ["Tools", exact(sum(servers, (server) => server.tools))],
    ["Restarts", exact(sum(servers, (server) => server.restarts))],
    ["Running now", exact(runs.filter(isLive).length)],
    ["Tokens in recent runs", compact(sum(runs, tokens))],
  ].map(([name, value]) => el("div.card", {}, el("span.muted.small", {}, name), el("strong", {}, value)));
}

/** @param {Overview} overview @returns {Child} */
export function servers({ proxies = [], broken_edit }) {
  return [
    broken_edit && el("div.row", {}, el("b.bad", {}, "Config edit not applied"), el("pre", {}, broken_edit)),
    proxies.length ? proxies.map((proxy) => fleet(proxy, proxies.length > 1)) : empty("No proxy is running that this token may see."),
  ];
}

/** @param {Proxy} proxy @param {boolean} titled @returns {Child} */
function fleet(proxy, titled) {
  return [
    titled && el("p.proxy.muted.small.clip", { title: proxy.workspace }, dotted(`proxy ${proxy.pid}`, proxy.workspace)),
    proxy.servers?.length ? proxy.servers.map(server) : empty("No servers are configured."),
  ];
}

/** @param {Server} server @returns {Child} */
function server({ name, state, tools, restarts, pid, last_error, warnings = [] }) {
  const trouble = [last_error, ...warnings].filter(Boolean).join("\n");
  return el("div.row", {},
    el("b.clip", {}, name),
    badge(state),
    el("span.muted.small", {}, dotted(count(tools, "tool"), count(restarts, "restart"), pid && `pid ${pid}`)),
    trouble && el("pre", {}, trouble));
}

/** @param {Overview} overview @param {string | undefined} selected @returns {Child} */
export function runs({ runs = [], now, problem }, selected) {
  if (!runs.length) return empty(problem ?? "No runs yet.");
  return runs.map((run) => el("a.row", { "data-key": run.id, href: linkTo(run.id), "aria-current": run.id === selected && "true" },
    el("b.clip", { title: run.label }, nameOf(run)),
    badge(run.status),
    el("span.muted.small.clip", {}, dotted(run.kind, `${compact(tokens(run))} tokens`, ago(run.created, now)))));
}
