// The views of topics and of consumer groups.

import { json } from "../../web/assets/api.js";
import { badge, byId, el, facts, fold, onPress, show, table } from "../../web/assets/dom.js";
import { count, NONE } from "../../web/assets/format.js";
import { offerTopics } from "./live.js";

/**
 * @template Row
 * @typedef {import("../../web/assets/dom.js").Column<Row>} Column
 */
/**
 * @typedef {{partition: number, start: number, end: number}} Partition
 * @typedef {object} Topic
 * @property {string} name
 * @property {boolean} readable
 * @property {number} offsets
 * @property {string | null} retention
 * @property {Partition[]} partitions
 * @property {Record<string, string> | null} settings
 *
 * @typedef {{id: string, client: string, host: string, partitions: Record<string, number[]>}} Member
 * @typedef {{topic: string, partition: number, committed: number | null, end: number, lag: number, member: string | null}} Progress
 * @typedef {{name: string, state: string, lag: number, members: Member[], partitions: Progress[]}} Group
 */

/** @type {Topic[]} */
let topics = [];
/** @type {Group[]} */
let groups = [];
/** @type {Set<string>} */
const unfolded = new Set();

onPress("fold", (key) => {
  if (!unfolded.delete(key)) unfolded.add(key);
  renderTopics();
  renderGroups();
});

export async function loadTopics() {
  topics = await json("api/topics");
  const names = topics.map((topic) => topic.name);
  offerTopics(names);
  show(byId("search-topic"), ...names.map((name) => el("option", { "data-key": name }, name)));
  renderTopics();
}

export async function loadGroups() {
  groups = await json("api/groups");
  renderGroups();
}

/**
 * A table of named things, each of which unfolds.
 * @template {{name: string}} Row
 * @param {"topic" | "group"} kind
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {(row: Row) => Element[]} details
 */
function showList(kind, rows, columns, details) {
  const key = (/** @type {Row} */ row) => `${kind} ${row.name}`;
  /** @type {Column<Row>} */
  const name = [
    "Name",
    (row) => [fold("fold", key(row), unfolded.has(key(row)), row.name), row.name],
  ];
  const list = table([name, ...columns], rows, {
    empty: `The monitor's user may see no ${kind}`,
    attributes: (row) => ({ "data-key": row.name }),
    below: (row) => unfolded.has(key(row)) && el("div", { class: "columns" }, ...details(row)),
  });
  show(byId(`${kind}-list`), list);
}

/**
 * @param {string} title
 * @param {Element} content
 */
function panel(title, content) {
  const body = el("div", { class: "scroll short", tabindex: 0 }, content);
  return el("section", { class: "card" }, el("header", {}, el("h3", {}, title)), body);
}

/**
 * @param {string} text
 * @param {Record<string, string>} search
 */
function messagesLink(text, search) {
  return el("a", { href: `#messages?${new URLSearchParams(search)}` }, text);
}

function renderTopics() {
  /** @type {Column<Topic>[]} */
  const columns = [
    ["Partitions", (topic) => count(topic.partitions.length), "number"],
    ["Offsets", (topic) => count(topic.offsets), "number"],
    ["Cleanup", (topic) => topic.settings?.["cleanup.policy"] ?? NONE],
    ["Retention", (topic) => topic.retention ?? NONE],
    [
      "",
      ({ name, readable }) =>
        readable ? messagesLink("Messages", { topic: name }) : "not readable",
      "number",
    ],
  ];
  showList("topic", topics, columns, ({ name, partitions, settings }) => {
    const link = (/** @type {Partition} */ { partition }) =>
      messagesLink(String(partition), { topic: name, partition: String(partition) });
    /** @type {Column<Partition>[]} */
    const bounds = [
      ["Partition", link],
      ["Start", (row) => count(row.start), "number"],
      ["End", (row) => count(row.end), "number"],
    ];
    const denied = "The monitor's user may not read them: it lacks DescribeConfigs on this topic.";
    return [
      panel("Partitions", table(bounds, partitions, { empty: "None" })),
      panel(
        "Settings",
        settings ? facts(Object.entries(settings)) : el("p", { class: "padded faint" }, denied),
      ),
    ];
  });
}

function renderGroups() {
  /** @type {Column<Group>[]} */
  const columns = [
    [
      "State",
      ({ state }) =>
        badge(state, state === "Stable" ? "good" : /Rebalance/.test(state) ? "warn" : "faint"),
    ],
    ["Topics", (group) => [...new Set(group.partitions.map((row) => row.topic))].join(", ")],
    ["Members", (group) => count(group.members.length), "number"],
    ["Lag", (group) => count(group.lag), "number"],
  ];
  /** @type {Column<Progress>[]} */
  const progress = [
    ["Topic", (row) => row.topic],
    ["Partition", (row) => String(row.partition), "number"],
    ["Committed", (row) => count(row.committed), "number"],
    ["End", (row) => count(row.end), "number"],
    ["Lag", (row) => count(row.lag), "number"],
  ];
  const owned = (/** @type {Member} */ member) =>
    Object.entries(member.partitions).map(([topic, numbers]) => `${topic} ${numbers.join(", ")}`);
  /** @type {Column<Member>[]} */
  const members = [
    ["Member", (member) => member.id, "wrap"],
    ["Host", (member) => member.host],
    ["Partitions", (member) => owned(member).join("; "), "wrap"],
  ];
  showList("group", groups, columns, (group) => [
    panel("Progress", table(progress, group.partitions, { empty: "Nothing committed" })),
    panel("Members", table(members, group.members, { empty: "None" })),
  ]);
}
