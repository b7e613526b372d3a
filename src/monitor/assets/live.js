// The live view: whatever the monitor pushes each second.

import { json, request } from "../../web/assets/api.js";
import { badge, byId, el, show, table, tile } from "../../web/assets/dom.js";
import { bytes, clock, compact, count, duration, NONE, percent } from "../../web/assets/format.js";
import { Plot } from "../../web/assets/plot.js";

/**
 * @typedef {{events_per_second: number, bytes_per_second: number, late_share: number}} Rate
 * @typedef {Rate & {name: string}} Named
 * @typedef {{count: number, overflowed: boolean, busiest: Named[]}} Busiest
 * @typedef {{name: string, events: number, seconds: number}} SilentAgent
 * @typedef {object} Report
 * @property {string} topic
 * @property {"starting" | "live" | "behind" | "failing"} state
 * @property {string | null} reason
 * @property {string} since
 * @property {number} delay_seconds
 * @property {{events: number, bytes: number, late: number}} total
 * @property {(Rate & {partitions: Rate[], types: Busiest, agents: Busiest}) | null} rates
 * @property {{count: number, agents: SilentAgent[]}} silent
 * @property {[seconds: number, events: number, bytes: number][]} history
 */

/** A stream that has been quiet this long is dead, whatever the socket says. */
const PATIENCE = 5000;
const TONES = /** @type {const} */ ({
  starting: "faint",
  live: "good",
  behind: "warn",
  failing: "bad",
});

const plots = [new Plot("events-plot", compact), new Plot("bytes-plot", bytes)];
const choice = byId("choice", HTMLSelectElement);
let topic = "";

/** Shows reports until the stream breaks or the page is hidden. */
export async function followRates() {
  const stop = new AbortController();
  let timer;
  try {
    const { body } = await request("api/live", { signal: stop.signal }, PATIENCE);
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    // A browser allows few connections to one host, so a hidden tab gives up its own.
    while (!document.hidden) {
      timer = setTimeout(() => stop.abort(), PATIENCE);
      const chunk = (await reader?.read())?.value;
      clearTimeout(timer);
      if (chunk === undefined) throw new Error("the stream has ended");
      const frames = (unfinished + chunk).split("\n\n");
      unfinished = frames.pop() ?? "";
      const latest = frames.pop();
      if (latest) render(JSON.parse(latest.slice("data:".length)));
    }
  } catch {
    show(byId("status"), badge("reconnecting", "bad"));
    show(byId("trouble"), "The monitor does not answer, so these figures are old.");
    byId("live-view").classList.add("stale");
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
}

export async function switchTopic() {
  const body = JSON.stringify({ topic: choice.value });
  await json("api/topic", { method: "PUT", body }).catch((error) => {
    choice.value = topic;
    throw error;
  });
}

/** @param {string[]} names */
export function offerTopics(names) {
  const all = new Set([...names, topic || names[0]]);
  show(choice, ...[...all].map((name) => el("option", { "data-key": name }, name)));
  choice.value = topic;
}

/** @param {Report} report */
function render(report) {
  const { rates, total, silent, history } = report;
  if (topic !== report.topic) {
    topic = report.topic;
    offerTopics([...choice.options].map((option) => option.value));
  }
  byId("live-view").classList.remove("stale");
  show(byId("status"), badge(report.state, TONES[report.state]));
  show(byId("counting"), topic);
  show(byId("trouble"), report.reason);
  const agents = rates ? count(rates.agents.count) + (rates.agents.overflowed ? "+" : "") : NONE;
  show(
    byId("totals"),
    tile("Events a second", count(rates?.events_per_second), "mean of the last 5 seconds"),
    tile("Bytes a second", bytes(rates?.bytes_per_second), "of values, uncompressed"),
    tile("Events", count(total.events), `${bytes(total.bytes)} since ${clock(report.since)}`),
    tile("Late", percent(rates?.late_share), `${count(total.late)} in all`),
    tile("Active agents", agents, `${count(silent.count)} silent`),
  );

  const since = Date.parse(report.since);
  const now = since + ((history.at(-1)?.[0] ?? 0) + report.delay_seconds) * 1000;
  plots.forEach((plot, index) => {
    plot.set(
      history.map((point) => [since + point[0] * 1000, point[index + 1]]),
      now,
    );
  });

  const empty = rates ? "Nothing in the last 5 seconds" : "No current rate";
  const partitions = rates?.partitions.map((rate, number) => ({ ...rate, name: String(number) }));
  showRates("partitions", "Partition", partitions, String, empty);
  showRates("types", "Type", rates?.types.busiest, String, empty);
  showRates("agents", "Agent", rates?.agents.busiest, agentLink, empty);
  /** @type {import("../../web/assets/dom.js").Column<SilentAgent>[]} */
  const columns = [
    ["Agent", (agent) => agentLink(agent.name)],
    ["Events sent", (agent) => count(agent.events), "number"],
    ["Silent for", (agent) => duration(agent.seconds), "number"],
  ];
  show(byId("silent"), table(columns, silent.agents, { empty: "None", attributes: keyed }));
}

/**
 * @param {string} id
 * @param {string} heading
 * @param {Named[] | undefined} rows
 * @param {(name: string) => Node | string} name
 * @param {string} empty
 */
function showRates(id, heading, rows = [], name, empty) {
  const max = Math.max(1, ...rows.map((row) => row.events_per_second));
  /** @type {import("../../web/assets/dom.js").Column<Named>[]} */
  const columns = [
    [heading, (row) => name(row.name)],
    [
      "",
      (row) => el("progress", { max, value: row.events_per_second, "aria-hidden": true }),
      "bar",
    ],
    ["Events/s", (row) => count(row.events_per_second), "number"],
    ["Bytes/s", (row) => bytes(row.bytes_per_second), "number"],
    ["Late", (row) => percent(row.late_share), "number"],
  ];
  show(byId(id), table(columns, rows, { empty, attributes: keyed }));
}

/** @param {{name: string}} row */
function keyed(row) {
  return { "data-key": row.name };
}

/** @param {string} agent */
function agentLink(agent) {
  const href = `#messages?${new URLSearchParams({ topic, agent })}`;
  return el("a", { class: "mono", href }, agent);
}
