// The message browser.

import { request } from "../../web/assets/api.js";
import { badge, byId, el, fold, onPress, show, table } from "../../web/assets/dom.js";
import { counted, NONE } from "../../web/assets/format.js";

/**
 * @typedef {{object_type: string, properties: Record<string, unknown>}} Thing
 * @typedef {{event_type: string, late: boolean, source: Thing | null, destination: Thing | null}} Event
 * @typedef {object} Message
 * @property {number} partition
 * @property {number} offset
 * @property {string | null} time
 * @property {string | null} key
 * @property {string} kind
 * @property {string} [reason]
 * @property {string} [error]
 * @property {unknown} value
 */

/** The property that says most about an object comes first. */
const TELLING = ["command_line", "path", "image", "address", "name", "pid", "inode"];

const form = byId("search", HTMLFormElement);
/** @type {Set<string>} */
const unfolded = new Set();
/** @type {Message[]} */
let messages = [];
/** What asks for the next page. */
let search = new URLSearchParams();

onPress("message", (key) => {
  if (!unfolded.delete(key)) unfolded.add(key);
  render("");
});

/** The address of what the form holds. */
export function searchAddress() {
  const fields = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
  return `#messages?${new URLSearchParams(fields.filter(([, value]) => value))}`;
}

/** @param {URLSearchParams} asked */
export async function findMessages(asked) {
  if (!asked.has("topic")) asked.set("topic", byId("search-topic", HTMLSelectElement).value);
  for (const field of form.elements) {
    if (field instanceof HTMLInputElement || field instanceof HTMLSelectElement) {
      field.value = asked.get(field.name) ?? "";
    }
  }
  search = asked;
  await findMore();
}

export async function findMore() {
  const asked = search;
  messages = [];
  unfolded.clear();
  render("Searching…");
  show(byId("scanned"));
  const answer = request(`api/messages?${asked}`).then((response) => response.text());
  const found = JSON.parse(await answer.finally(() => asked === search && render(NONE)), exactly);
  if (asked !== search) return;
  const backward = (asked.get("from") ?? "end") === "end";
  messages = found.messages;
  search = new URLSearchParams({ ...Object.fromEntries(asked), more: found.more ?? "" });
  render(found.more ? "None so far, and there is more to search" : "No message matches");
  const order = backward ? "newest first" : "oldest first";
  show(byId("scanned"), `${order}; looked at ${counted(found.scanned, "record")}`);
  show(byId("more"), backward ? "Older" : "Newer");
  byId("more").hidden = !found.more;
}

/**
 * Keeps the digits of a 64-bit number, such as an inode, that a double would round.
 * @param {string} _
 * @param {unknown} value
 * @param {{source: string}} [context]
 */
function exactly(_, value, context) {
  const rounded = context && Number.isInteger(value) && !Number.isSafeInteger(value);
  // @ts-expect-error: TypeScript does not know rawJSON yet.
  return rounded ? JSON.rawJSON(context.source) : value;
}

/** @param {string} empty */
function render(empty) {
  const place = (/** @type {Message} */ { partition, offset }) => `${partition}:${offset}`;
  /** @type {import("../../web/assets/dom.js").Column<Message>[]} */
  const columns = [
    [
      "Time (UTC)",
      (row) => [
        fold("message", place(row), unfolded.has(place(row)), `Message ${place(row)}`),
        row.time?.replace("T", " ").replace("Z", "") ?? NONE,
      ],
    ],
    ["Partition", (row) => String(row.partition), "number"],
    ["Offset", (row) => String(row.offset), "number"],
    ["Key", (row) => el("span", { class: "mono" }, shortened(row.key ?? NONE, 80))],
    ["Kind", kind],
    ["Summary", (row) => shortened(summary(row), 400), "wide"],
  ];
  const list = table(columns, messages, {
    empty,
    attributes: (row) => ({ "data-key": place(row) }),
    below: (row) => unfolded.has(place(row)) && el("pre", {}, JSON.stringify(row, null, 2)),
  });
  show(byId("message-list"), list);
}

/** @param {Message} message */
function kind({ kind, value }) {
  if (kind === "rejected" || kind === "undecodable") return badge(kind, "bad");
  if (kind !== "event") return kind;
  const { event_type, late } = /** @type {Event} */ (value);
  return [shortened(event_type, 40), " ", late && badge("late", "warn")];
}

/** @param {Message} message */
function summary({ kind, value, reason, error }) {
  if (kind !== "event") return reason ?? error ?? (value === null ? "" : JSON.stringify(value));
  const { source, destination } = /** @type {Event} */ (value);
  return [source, destination].flatMap((thing) => (thing ? describe(thing) : [])).join("  →  ");
}

/** @param {Thing} thing */
function describe({ object_type, properties }) {
  const name = TELLING.find((name) => name in properties);
  const text = (/** @type {unknown} */ value) =>
    typeof value === "string" ? value : JSON.stringify(value);
  const port = "port" in properties ? `:${text(properties.port)}` : "";
  if (!name) return `${object_type} ${Object.values(properties).map(text).join(" ")}`;
  const number = name === "pid" || name === "inode" ? `${name} ` : "";
  return number + text(properties[name]) + port;
}

/**
 * @param {string} text
 * @param {number} length
 */
function shortened(text, length) {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}
