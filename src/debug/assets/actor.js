// One actor: its name, its state, its restart button, and all its figures.

import { badge, el, facts } from "../../web/assets/dom.js";
import { bytes, count, duration, NONE, percent } from "../../web/assets/format.js";

/**
 * What every actor has, and those of the other figures that the page treats specially.
 * @typedef {object} Actor
 * @property {string} path
 * @property {"restoring" | "running" | "restarting" | "failed"} state
 * @property {number} restarts
 * @property {{reason: string, at: string} | null} last_failure
 * @property {number | null} uptime_seconds
 * @property {number} queue_depth
 * @property {number | null} stuck_seconds
 * @property {number | null} [lag]
 * @property {number} [agents]
 * @property {number} [identities]
 * @property {number} [buffered]
 * @property {string[]} [stuck_agents]
 * @property {{agent: string, since: string} | null} [watermark_held_by]
 * @property {{start: number, position: number, end: number} | null} [restore]
 */

const TONES = /** @type {const} */ ({
  running: "good",
  restoring: "warn",
  restarting: "warn",
  failed: "bad",
});
const UUID = /([0-9a-f]{8})[0-9a-f-]{28}/;

/**
 * The paths whose restart this page has asked for, and is waiting for.
 * @type {Set<string>}
 */
export const restarting = new Set();

/**
 * @param {string} path
 * @param {string} [text] in which an agent's id is cut short
 */
export function link(path, text = path) {
  return el("a", { href: `#${path}`, title: path }, text.replace(UUID, "$1…"));
}

/** @param {Actor} actor */
export function stateOf({ state, stuck_seconds }) {
  if (stuck_seconds !== null) return badge(`stuck ${duration(stuck_seconds)}`, "bad");
  return badge(state, TONES[state]);
}

/** @param {string} path */
export function restartButton(path) {
  // Not `disabled`, which would take the keyboard's focus away.
  const state = { "aria-label": `Restart ${path}`, "aria-disabled": restarting.has(path) };
  return el("button", { "data-restart": path, ...state }, "Restart");
}

/**
 * @param {string} time
 * @param {number} now by the node's clock
 */
export function age(time, now) {
  return duration((now - Date.parse(time)) / 1000);
}

/**
 * Who holds the watermark back, and for how long.
 * @param {Actor} actor
 * @param {number} now
 */
export function holderOf({ path, watermark_held_by: holder }, now) {
  if (!holder) return null;
  const agent = link(`${path.split("/", 2).join("/")}/agent/${holder.agent}`, holder.agent);
  return el("span", {}, agent, ` for ${age(holder.since, now)}`);
}

/** @param {Actor} actor */
export function restoreOf({ restore }) {
  if (!restore) return null;
  const share = (restore.position - restore.start) / Math.max(1, restore.end - restore.start);
  const bar = el("progress", { value: share, "aria-label": "Restored" });
  return el("span", { class: "gauge" }, bar, `${percent(share)} restored`);
}

/**
 * @param {Actor} actor
 * @param {number} now
 */
export function details(actor, now) {
  const { path, last_failure: failure } = actor;
  /** @type {Record<string, import("../../web/assets/dom.js").Child>} */
  const special = {
    state: stateOf(actor),
    last_failure: failure && `${age(failure.at, now)} ago: ${failure.reason}`,
    watermark_held_by: holderOf(actor, now),
    restore: restoreOf(actor),
  };
  const hidden = ["path", "children", "next", "stuck_seconds"];
  const shown = Object.entries(actor).filter(([name]) => !hidden.includes(name));
  const title = el("h2", { class: "grows" }, path);
  return [
    el("header", {}, title, restartButton(path)),
    facts(shown.map(([name, value]) => [label(name), special[name] ?? figure(name, value, now)])),
  ];
}

/** @param {string} name */
function label(name) {
  return name[0].toUpperCase() + name.slice(1).replace("_seconds", "").replaceAll("_", " ");
}

/**
 * A figure's name ends with its unit.
 * @param {string} name
 * @param {unknown} value
 * @param {number} now
 */
function figure(name, value, now) {
  if (Array.isArray(value)) return value.join(", ") || NONE;
  if (typeof value === "string") return `${age(value, now)} ago`;
  if (typeof value !== "number") return NONE;
  if (name.endsWith("_bytes")) return bytes(value);
  if (!name.endsWith("_seconds")) return count(value);
  return value < 1 ? `${Math.round(value * 1000)} ms` : duration(value);
}
