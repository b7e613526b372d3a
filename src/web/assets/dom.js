// Builds and updates elements. Text only ever becomes a text node, so markup in it stays text.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */
/**
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Child | Child[], className?: string]} Column
 */

/** Characters that reorder or hide the text around them. */
const DECEPTIVE = /[^\P{Cc}\n]|[\u202a-\u202e\u2066-\u2069]/gu;

/**
 * An attribute that is false or missing is left out, and so is such a child.
 * @param {string | Element} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = typeof tag === "string" ? document.createElement(tag) : tag;
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  const spell = (/** @type {string} */ c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return children.flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? new Text(child.replace(DECEPTIVE, spell)) : child;
  });
}

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [kind]
 * @returns {T}
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof (kind ?? HTMLElement))) throw new Error(`the page lacks #${id}`);
  return /** @type {T} */ (/** @type {Element} */ (element));
}

/**
 * Makes `parent` hold what `children` hold, touching only what differs, so that focus and selected
 * text outlive an update. An element is never reused for one with another `data-key`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const name = (/** @type {Node} */ node) =>
    node.nodeName + (node instanceof Element ? (node.getAttribute("data-key") ?? "") : "");
  const old = Map.groupBy(parent.childNodes, name);
  const wanted = nodes(children).map((node) => {
    const kept = old.get(name(node))?.shift();
    if (kept && !kept.isEqualNode(node)) copyInto(kept, node);
    return kept ?? node;
  });
  for (const unused of [...old.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} kept
 * @param {Node} fresh
 */
function copyInto(kept, fresh) {
  if (!(kept instanceof Element && fresh instanceof Element)) {
    kept.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of kept.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) kept.setAttribute(name, value);
  show(kept, ...fresh.childNodes);
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {object} options
 * @param {string} options.empty what to say if there is no row
 * @param {(row: Row) => Attributes} [options.attributes] of a row's element
 * @param {(row: Row) => Child} [options.below] what to show across the table under a row
 */
export function table(columns, rows, { empty, attributes, below }) {
  const headings = columns.map(([text, , kind]) => el("th", { class: kind, scope: "col" }, text));
  const across = (/** @type {Child} */ child, kind = "") =>
    el("tr", {}, el("td", { class: kind, colspan: columns.length }, child));
  const body = rows.flatMap((row) => {
    const cells = columns.map(([, cell, kind]) => el("td", { class: kind }, ...[cell(row)].flat()));
    const extra = below?.(row);
    return [el("tr", attributes?.(row), ...cells), extra && across(extra)];
  });
  return el(
    "table",
    {},
    el("thead", {}, el("tr", {}, ...headings)),
    el("tbody", {}, ...body, rows.length === 0 && across(empty, "empty")),
  );
}

/**
 * A headline figure, for a `dl.tiles`.
 * @param {string} label
 * @param {string} value
 * @param {Child} note
 */
export function tile(label, value, note) {
  const figure = el("dd", {}, el("b", {}, value), el("small", {}, note));
  return el("div", { class: "card", "data-key": label }, el("dt", {}, label), figure);
}

/**
 * @param {string} text
 * @param {"good" | "warn" | "bad" | "faint"} tone
 */
export function badge(text, tone) {
  return el("span", { class: `badge ${tone}` }, text);
}

/** @param {[label: string, value: Child][]} pairs */
export function facts(pairs) {
  const rows = pairs.flatMap(([label, value]) => [el("dt", {}, label), el("dd", {}, value)]);
  return el("dl", { class: "facts" }, ...rows);
}

/**
 * A button that shows or hides what belongs to `key`. Listen with `onPress(name, …)`.
 * @param {string} name
 * @param {string} key
 * @param {boolean} open
 * @param {string} label
 */
export function fold(name, key, open, label) {
  const state = { "aria-expanded": String(open), "aria-label": label };
  return el("button", { class: "fold", [`data-${name}`]: key, ...state });
}

/**
 * Calls `act` with the value of the attribute `data-{name}` of whatever is pressed that has one.
 * @param {string} name
 * @param {(value: string) => void} act
 */
export function onPress(name, act) {
  document.addEventListener("click", ({ target }) => {
    const pressed = target instanceof Element ? target.closest(`[data-${name}]`) : null;
    if (pressed) act(pressed.getAttribute(`data-${name}`) ?? "");
  });
}

/** @param {unknown} error */
export function reasonOf(error) {
  return error instanceof Error ? error.message : String(error);
}
