// The table of actors. It holds one page of agents at a time, however many there are.

import { json } from "../../web/assets/api.js";
import { el, fold, onPress, table } from "../../web/assets/dom.js";
import { count, counted, duration } from "../../web/assets/format.js";
import { age, holderOf, link, restartButton, restoreOf, stateOf } from "./actor.js";

/**
 * @typedef {import("./actor.js").Actor} Actor
 * @typedef {Actor & {children: Actor[], next: string | null}} Family
 */

const PAGE = 20;
const FOUND = 50;

/**
 * For each unfolded partition, the `after` of each page that has been turned to.
 * @type {Map<string, string[]>}
 */
const unfolded = new Map();

/** @param {() => void} changed */
export function onUnfolding(changed) {
  onPress("fold", (path) => {
    if (!unfolded.delete(path)) unfolded.set(path, []);
    changed();
  });
  onPress("next", (after) => {
    const turned = unfolded.get(after.split("/", 2).join("/"));
    if (turned?.at(-1) !== after) turned?.push(after);
    changed();
  });
  onPress("previous", (path) => {
    unfolded.get(path)?.pop();
    changed();
  });
}

/**
 * @param {Actor[]} actors all but the agents
 * @param {string} chosen
 * @param {number} now
 */
export async function wholeTree(actors, chosen, now) {
  /** @type {Map<Actor, Element>} */
  const pagers = new Map();
  const branch = async (/** @type {Actor} */ parent) => {
    const own = actors.filter((actor) => actor.path.startsWith(`${parent.path}/`));
    const turned = unfolded.get(parent.path);
    // A child in trouble shows even while its partition is folded.
    if (!turned) return [parent, ...own.filter((actor) => actor.stuck_seconds !== null)];
    const after = turned.at(-1) ?? `${parent.path}/commit`;
    /** @type {Family} */
    const { children, next } = await json(
      `debug/actors/${parent.path}?limit=${PAGE}&after=${after}`,
    );
    const rows = [parent, ...own, ...children];
    if (next || turned.length > 0) {
      pagers.set(rows[rows.length - 1], pager(parent, turned.length * PAGE, children.length, next));
    }
    return rows;
  };
  const roots = actors.filter((actor) => actor.path.split("/").length < 3);
  return table(columns(nested, now), (await Promise.all(roots.map(branch))).flat(), {
    empty: "None",
    attributes: (actor) => marks(actor, chosen),
    below: (actor) => pagers.get(actor),
  });
}

/**
 * @param {string} search
 * @param {string} chosen
 * @param {number} now
 */
export async function foundAgents(search, chosen, now) {
  /** @type {Actor[]} */
  const found = await json(`debug/agents?${new URLSearchParams({ search, limit: `${FOUND}` })}`);
  const more = el("span", { class: "faint" }, `The first ${FOUND}; type more to narrow them down.`);
  return table(
    columns((actor) => link(actor.path), now),
    found,
    {
      empty: "No agent on this node matches. Another node may own its partition.",
      attributes: (actor) => marks(actor, chosen),
      below: (actor) => actor === found[FOUND - 1] && more,
    },
  );
}

/**
 * @param {Actor} actor
 * @param {string} chosen
 */
function marks({ path }, chosen) {
  return { "data-key": path, class: path === chosen && "chosen" };
}

/** @param {Actor} actor */
function nested({ path, agents }) {
  const own = path.split("/").slice(2).join("/");
  if (own) return el("span", { class: "child" }, link(path, own));
  if (agents === undefined) return el("span", { class: "leaf" }, link(path));
  return el("span", {}, fold("fold", path, unfolded.has(path), `Children of ${path}`), link(path));
}

/**
 * @param {(actor: Actor) => Element} name
 * @param {number} now
 * @returns {import("../../web/assets/dom.js").Column<Actor>[]}
 */
function columns(name, now) {
  const ifAny = (/** @type {number | null | undefined} */ n) => n !== undefined && count(n);
  return [
    ["Actor", name],
    ["State", stateOf],
    ["Up", (actor) => duration(actor.uptime_seconds), "number"],
    ["Restarts", (actor) => count(actor.restarts), "number"],
    ["Queue", (actor) => count(actor.queue_depth), "number"],
    ["Lag", (actor) => ifAny(actor.lag), "number"],
    ["Buffered", (actor) => ifAny(actor.buffered), "number"],
    ["Identities", (actor) => ifAny(actor.identities), "number"],
    ["Watermark, or trouble", (actor) => note(actor, now), "wide"],
    ["", (actor) => restartButton(actor.path)],
  ];
}

/**
 * The one thing most worth knowing.
 * @param {Actor} actor
 * @param {number} now
 */
function note(actor, now) {
  const { stuck_agents: [stuck] = [], last_failure: failure } = actor;
  if (stuck) return [el("span", { class: "bad" }, "stuck: "), link(stuck, stuck.split("/")[3])];
  const failed =
    failure && el("span", { class: "bad" }, `${age(failure.at, now)} ago: ${failure.reason}`);
  const holder = actor.agents !== undefined && holderOf(actor, now);
  const held = holder && el("span", { class: "faint" }, "held by ", holder);
  return restoreOf(actor) ?? (actor.state === "running" ? held || failed : failed);
}

/**
 * @param {Actor} partition
 * @param {number} skipped
 * @param {number} shown
 * @param {string | null} next
 */
function pager({ path, agents = 0 }, skipped, shown, next) {
  const range = `${count(skipped + 1)} to ${count(skipped + shown)} of ${counted(agents, "agent")}`;
  return el(
    "div",
    { class: "row child faint" },
    range,
    el("button", { "data-previous": path, "aria-disabled": skipped === 0 }, "Previous"),
    el("button", { "data-next": next, "aria-disabled": !next }, "Next"),
  );
}
