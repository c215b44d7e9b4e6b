// The words and small elements that the views share.
/** @import {Run} from "./types.js" */
import { el } from "./dom.js";

/** @type {(n: number) => string} */
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
/** @type {(n: number) => string} */
export const exact = new Intl.NumberFormat("en").format;
/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${exact(n)} ${noun}${n === 1 ? "" : "s"}`;
/** @type {(...parts: (string | false | undefined | 0)[]) => string} */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
/** @type {(state: string) => string} */
export const words = (state) => state.replaceAll("_", " ");
/** @type {<T>(items: T[], of: (item: T) => number) => number} */
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

/** @type {(run: Run) => number} */
export const tokens = (run) => run.input_tokens + run.output_tokens;
/** @type {(run: Run) => boolean} */
export const isLive = (run) => run.status === "running" || run.status === "queued";
/** @type {(run: Run) => string} */
export const nameOf = (run) => run.label || run.kind;
/** @type {(id: string) => string} */
export const linkTo = (id) => `#run=${encodeURIComponent(id)}`;

/** @param {number} ms @returns {string} */
export function duration(ms) {
  const s = Math.floor(ms / 1000);
  if (s < 1) return `${Math.max(0, Math.round(ms))} ms`;
  if (s < 60) return `${(ms / 1000).toFixed(1)} s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  return `${Math.floor(s / 3600)}h ${Math.floor((s % 3600) / 60)}m`;
}

/** @param {number} then @param {number} now @returns {string} */
export function ago(then, now) {
  const minutes = Math.floor((now - then) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : new Date(then).toLocaleDateString();
}

/** @type {(state: string) => HTMLElement} */
export const badge = (state) => el("span.badge", { "data-state": state }, words(state));
/** @type {(text: string) => HTMLElement} */
export const empty = (text) => el("p.empty", {}, text);
