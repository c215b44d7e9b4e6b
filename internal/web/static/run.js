// One run: its figures, its tasks or steps, and what it left.
/** @import {Child} from "./dom.js" */
/** @import {Choices} from "./timeline.js" */
/** @import {Branch, Detail, Failure, Step} from "./types.js" */
import { el } from "./dom.js";
import { badge, dotted, duration, exact, isLive, linkTo, nameOf } from "./parts.js";
import { timeline } from "./timeline.js";

const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {Detail} detail @param {Choices} choices @returns {Child} */
export function runView(detail, choices) {
  const { run, tasks = [] } = detail;
  const facts = [
    ["Duration", duration(detail.duration_ms)],
    run.kind === "workflow" ? ["Tasks finished", `${exact(tasks.filter((task) => !isLive(task)).length)} / ${exact(tasks.length)}`] : ["Steps", exact(run.steps)],
    ["Input tokens", exact(run.input_tokens)],
    ["Output tokens", exact(run.output_tokens)],
    ["Started", moment.format(run.created)],
  ];
  return el("article", { "data-key": run.id },
    run.parent && el("a.up.small", { href: linkTo(run.parent) }, "← Parent run"),
    el("div.title", {},
      el("h2.clip", { title: run.label }, nameOf(run)),
      badge(run.status),
      isLive(run) && el("button", { "data-cancel": run.id }, run.parent ? "Cancel task" : "Cancel run")),
    el("code.muted", {}, dotted(run.kind, run.id)),
    el("dl.facts", {}, facts.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value)))),
    section("Error", detail.error && el("pre.bad", {}, detail.error)),
    section("To carry on", !run.parent && run.status === "interrupted" && el("pre", {}, `mcp-agent-proxy runs resume ${run.id}`)),
    section("Timeline", tasks.length > 0 && timeline(run, tasks, detail.now, choices)),
    section("Result", detail.result && el("pre", {}, detail.result)),
    section("Failures", detail.failures && el("div.scroll", {}, detail.failures.map(failure))),
    section("Branches", detail.branches && el("div.scroll", {}, detail.branches.map(branch))),
    section("Steps", detail.steps && el("ol.steps", {}, detail.steps.map(step))),
    section("Log", detail.log && el("pre", {}, detail.log.join("\n"))),
    section("Notes", detail.notes && el("pre", {}, detail.notes.join("\n"))));
}

/** @param {string} title @param {Child} content @returns {Child} */
function section(title, content) {
  return content && el("section", { id: title.toLowerCase().replaceAll(" ", "-"), "data-key": title }, el("h3", {}, title), content);
}

/** @param {Failure} failure @returns {Child} */
function failure({ label, error, run_id }) {
  return el("p.text", {}, run_id ? el("a.bad", { href: linkTo(run_id) }, label) : el("span.bad", {}, label), " ", error);
}

/** @param {Branch} branch @returns {Child} */
function branch({ label, branch, diffstat, apply }) {
  return el("div", {}, el("p.text", {}, label, " ", el("code.muted", {}, branch)), el("pre", {}, `${diffstat}\n\n${apply}`));
}

/** @param {Step} step @returns {Child} */
function step({ thought, action, observation, step_duration_ms }) {
  return el("li", {},
    el("span.took.muted.small", {}, duration(step_duration_ms)),
    thought && el("p.text", {}, thought),
    action && el("code.text", {}, action),
    observation && el("pre", {}, observation));
}
