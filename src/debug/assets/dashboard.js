// The dashboard. The address after `#` is the path of the chosen actor.

import { json, Refusal, repeat } from "../../web/assets/api.js";
import { badge, byId, el, onPress, reasonOf, show, table, tile } from "../../web/assets/dom.js";
import { bytes, clock, compact, count, counted } from "../../web/assets/format.js";
import { Plot } from "../../web/assets/plot.js";
import { details, link, restarting } from "./actor.js";
import { foundAgents, onUnfolding, wholeTree } from "./tree.js";

/**
 * @typedef {import("./actor.js").Actor} Actor
 * @typedef {{actors: Actor[], totals: Record<string, number>, unready: string | null, now: string}} Overview
 * @typedef {[milliseconds: number, rate: number, lag: number]} Sample
 * @typedef {{path: string, cause: string, reason: string | null, at: string}} Restart
 */

const PATIENCE = 5000;
const PATH = /^[\w-]+(\/[\w-]+)*$/;

const plots = [new Plot("rate-plot", compact), new Plot("lag-plot", compact)];
const search = byId("search", HTMLInputElement);
/** Answers may overtake each other. Only those to the latest questions are shown. */
let round = 0;

async function refresh() {
  const own = ++round;
  try {
    const ask = (/** @type {string} */ path) => json(`debug/${path}`, {}, PATIENCE);
    /** @type {[Overview, Sample[], Restart[]]} */
    const [overview, samples, restarts] = await Promise.all([
      ask("actors"),
      ask("history"),
      ask("restarts"),
    ]);
    const now = Date.parse(overview.now);
    const chosen = location.hash.slice(1).match(PATH)?.[0] ?? "";
    const text = search.value.trim();
    const [tree, panel] = await Promise.all([
      text ? foundAgents(text, chosen, now) : wholeTree(overview.actors, chosen, now),
      chosen ? chosenPanel(chosen, now) : [],
    ]);
    if (own !== round) return;
    showNode(overview, samples);
    showRestarts(restarts);
    const marks = restarts.map((restart) => Date.parse(restart.at));
    plots.forEach((plot, index) => {
      plot.set(
        samples.map((sample) => [sample[0], sample[index + 1]]),
        now,
        marks,
      );
    });
    show(byId("tree"), tree);
    show(byId("chosen"), ...panel);
    byId("chosen").hidden = !chosen;
  } catch (error) {
    if (own !== round) return;
    show(byId("status"), badge("reconnecting", "bad"));
    show(byId("trouble"), `These figures are old: ${reasonOf(error)}`);
    byId("node").classList.add("stale");
  }
}

/**
 * @param {string} path
 * @param {number} now
 */
async function chosenPanel(path, now) {
  try {
    return details(await json(`debug/actors/${path}?limit=0`, {}, PATIENCE), now);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return [el("p", { class: "padded faint" }, `${path}: ${error.message}`)];
  }
}

/**
 * @param {Overview} overview
 * @param {Sample[]} samples
 */
function showNode({ actors, totals, unready }, samples) {
  const sum = (/** @type {"lag" | "agents" | "identities" | "buffered"} */ figure) =>
    actors.reduce((sum, actor) => sum + (actor[figure] ?? 0), 0);
  const stuck = actors.flatMap(({ path, stuck_seconds, stuck_agents = [] }) =>
    stuck_seconds === null ? stuck_agents : [path, ...stuck_agents],
  );
  const trouble = stuck.length > 0 && `Stuck: ${stuck.join(", ")}`;
  const lost = totals.lost > 0 && `Retention removed ${counted(totals.lost, "unread offset")}.`;
  byId("node").classList.remove("stale");
  show(byId("status"), unready ? badge(unready, "warn") : badge("ready", "good"));
  show(byId("trouble"), trouble || lost);
  const restarts = totals.operator_restarts + totals.crashes + totals.interruptions;
  const partitions = actors.filter((actor) => actor.agents !== undefined).length;
  show(
    byId("totals"),
    tile("Events a second", count(samples.at(-1)?.[1]), `${count(totals.read)} read in all`),
    tile(
      "Committed",
      count(totals.emitted),
      `${count(totals.late)} late, ${count(totals.rejected)} rejected`,
    ),
    tile("Lag", count(sum("lag")), `${count(sum("buffered"))} in reorder buffers`),
    tile("Agents", count(sum("agents")), `on ${counted(partitions, "partition")}`),
    tile("Identities", count(sum("identities")), `in ${bytes(totals.state_bytes)}`),
    tile(
      "Restarts",
      count(restarts),
      `${count(totals.crashes)} by a crash, ${counted(totals.rebalances, "rebalance")}`,
    ),
  );
}

/** @param {Restart[]} restarts */
function showRestarts(restarts) {
  const tone = (/** @type {string} */ cause) =>
    ({ operator: "faint", crash: "bad" })[cause] ?? "warn";
  /** @type {import("../../web/assets/dom.js").Column<Restart>[]} */
  const columns = [
    ["Time", ({ at }) => clock(at)],
    [
      "Actor",
      ({ path, reason }) => [link(path), reason && el("div", { class: "faint" }, reason)],
      "wrap",
    ],
    ["Cause", ({ cause }) => el("span", { class: tone(cause) }, cause), "number"],
  ];
  const attributes = (/** @type {Restart} */ { at, path }) => ({ "data-key": at + path });
  show(
    byId("restarts"),
    table(columns, restarts, { empty: "None since the node started", attributes }),
  );
}

/** @param {string} path */
async function restart(path) {
  if (restarting.has(path)) return;
  const tell = (/** @type {string} */ tone, /** @type {string} */ text) => {
    byId("outcome").className = `notice ${tone}`;
    show(byId("outcome"), text);
    refresh();
  };
  const began = performance.now();
  restarting.add(path);
  tell("warn", `Restarting ${path}…`);
  await json(`debug/actors/${path}/restart`, { method: "POST" }, 130_000)
    .finally(() => restarting.delete(path))
    .then(
      () => tell("good", `Restarted ${path} in ${count(performance.now() - began)} ms.`),
      (error) => tell("bad", `Could not restart ${path}: ${reasonOf(error)}`),
    );
}

onPress("restart", restart);
onUnfolding(refresh);
search.oninput = refresh;
addEventListener("hashchange", refresh);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});
repeat(1000, refresh);
