// A run's tasks on one time axis, by phase.
/** @import {Child} from "./dom.js" */
/** @import {Run} from "./types.js" */
import { el } from "./dom.js";
import { compact, duration, exact, isLive, linkTo, nameOf, sum, tokens, words } from "./parts.js";

/**
 * @typedef {object} Choices What the reader has chosen to see of one run.
 * @property {Map<string, boolean>} open the phases that they have opened or closed
 * @property {string} [status] only tasks in this state
 */

/** A phase of more tasks starts closed, so that what follows it stays in reach. */
const manyTasks = 40;

const statuses = ["completed", "running", "queued", "failed", "budget_exhausted", "interrupted", "cancelled", "degraded"];

/** @param {Run} run @param {Run[]} tasks @param {number} now @param {Choices} choices @returns {Child} */
export function timeline(run, tasks, now, choices) {
  /** @type {(task: Run) => number} */
  const end = (task) => (isLive(task) ? now : (task.ended ?? task.started ?? task.created));
  /** @type {(group: Run[]) => number} */
  const lastEnd = (group) => group.reduce((last, task) => Math.max(last, end(task)), 0);
  const span = Math.max(1, lastEnd([run, ...tasks]) - run.created);
  /** @type {(selector: string, from: number, to: number) => Child} */
  const bar = (selector, from, to) =>
    el(selector, { style: { left: `${(100 * (from - run.created)) / span}%`, width: `${(100 * Math.max(0, to - from)) / span}%` } });

  /** @param {Run} task @returns {Child} */
  function lane(task) {
    const start = task.started ?? end(task);
    return el("a.lane", { "data-key": task.id, href: linkTo(task.id), "data-state": task.status, title: `${nameOf(task)}: ${words(task.status)}` },
      el("span.name", {}, el("span.dot", { role: "img", "aria-label": words(task.status) }), el("span.clip", {}, nameOf(task))),
      el("span.track", {},
        start - task.created > span / 100 && bar("span.wait", task.created, start),
        task.started && bar("span.bar", start, end(task))),
      el("span", {}, task.started ? duration(end(task) - start) : "–"),
      el("span", {}, task.started ? compact(tokens(task)) : "–"));
  }

  /** @param {[string, Run[]]} entry @returns {Child} */
  function phase([title, group]) {
    const shown = group.filter((task) => !choices.status || task.status === choices.status);
    if (!shown.length) return null;
    const open = choices.open.get(title) ?? shown.length <= manyTasks;
    const start = shown[0].created;
    return el("div", { "data-key": `phase ${title}` },
      el("button.lane.phase", { "data-phase": title, "aria-expanded": String(open) },
        el("span.name", {}, el("span.clip", {}, title || "Tasks"), el("span.muted.small", {}, exact(shown.length))),
        el("span.track", {}, bar("span.bar", start, lastEnd(shown))),
        el("span", {}, duration(lastEnd(shown) - start)),
        el("span", {}, compact(sum(shown, tokens)))),
      open && shown.map(lane));
  }

  /** @param {string} status @returns {Child} */
  function filter(status) {
    const n = tasks.filter((task) => task.status === status).length;
    const chosen = choices.status === status;
    return (n > 0 || chosen) && el("button.badge", { "data-key": status, "data-state": status, "data-filter": status, "aria-pressed": String(chosen) }, `${exact(n)} ${words(status)}`);
  }

  return [
    el("div.filters", { role: "group", "aria-label": "Show only tasks that are" }, statuses.map(filter)),
    el("div.lane.axis", { "aria-hidden": "true" },
      el("span", {}),
      el("span", {}, el("span", {}, "0"), el("span", {}, duration(span / 2)), el("span", {}, duration(span))),
      el("span", {}, "time"),
      el("span", {}, "tokens")),
    [...Map.groupBy(tasks, (task) => task.phase ?? "")].map(phase),
  ];
}
