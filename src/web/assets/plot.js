// One figure over the last minutes.

import { byId, el, show } from "./dom.js";
import { clock } from "./format.js";

/** @typedef {[milliseconds: number, value: number]} Point */

const MARGIN = { left: 58, right: 16, top: 8, bottom: 26 };
const MINUTE = 60_000;
const LONGEST = 5 * MINUTE;

/** @type {(tag: string, ...rest: [import("./dom.js").Attributes, string?]) => Element} */
const shape = (tag, ...rest) =>
  el(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

export class Plot {
  /** @type {Point[]} */
  #points = [];
  /** @type {number[]} */
  #marks = [];
  #now = Date.now();
  /** @type {number | null} */
  #pointer = null;

  /**
   * @param {string} id of an `svg.plot`
   * @param {(value: number) => string} format
   */
  constructor(id, format) {
    this.svg = byId(id, SVGSVGElement);
    this.format = format;
    const point = (/** @type {number | null} */ x) => {
      this.#pointer = x;
      this.#draw();
    };
    this.svg.onpointermove = (event) => point(event.offsetX);
    this.svg.onpointerleave = () => point(null);
    new ResizeObserver(() => this.#draw()).observe(this.svg);
  }

  /**
   * @param {Point[]} points the oldest first
   * @param {number} now the right edge
   * @param {number[]} [marks] times to point out
   */
  set(points, now, marks = []) {
    [this.#points, this.#now, this.#marks] = [points, now, marks];
    this.#draw();
  }

  #draw() {
    const { width, height } = this.svg.getBoundingClientRect();
    if (width === 0) return;
    const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
    const age = this.#now - (this.#points[0]?.[0] ?? this.#now);
    const span = Math.min(LONGEST, Math.max(1, Math.ceil(age / MINUTE)) * MINUTE);
    const start = this.#now - span;
    const points = this.#points.filter(([time]) => time >= start);
    const step = roundStep(Math.max(1, ...points.map(([, value]) => value)) / 4);
    const x = (/** @type {number} */ time) => left + ((time - start) / span) * (right - left);
    const y = (/** @type {number} */ value) => bottom - (value / step / 4) * (bottom - MARGIN.top);

    const shapes = [0, 1, 2, 3, 4].flatMap((line) => {
      const at = y(line * step);
      const label = this.format(line * step);
      return [
        shape("line", { class: "grid", x1: left, x2: right, y1: at, y2: at }),
        shape("text", { x: left - 8, y: at + 4, "text-anchor": "end" }, label),
      ];
    });
    const every = span > 2 * MINUTE ? MINUTE : span / 4;
    for (let time = Math.ceil(start / every) * every; x(time) < right - 12; time += every) {
      shapes.push(
        shape("text", { x: x(time), y: height - 9, "text-anchor": "middle" }, clock(time)),
      );
    }
    for (const at of this.#marks.filter((time) => time >= start).map(x)) {
      shapes.push(shape("line", { class: "mark", x1: at, x2: at, y1: MARGIN.top, y2: bottom }));
    }
    if (points.length > 0) {
      const line = points.map(([time, value]) => `${x(time).toFixed(1)},${y(value).toFixed(1)}`);
      const last = points[points.length - 1];
      const area = [`${x(points[0][0])},${bottom}`, ...line, `${x(last[0])},${bottom}`];
      const pointer = this.#pointer;
      const [time, value] = points.find(([at]) => pointer !== null && x(at) >= pointer) ?? last;
      const reading = pointer === null ? "" : `${this.format(value)} at ${clock(time)}`;
      shapes.push(
        shape("polygon", { class: "area", points: area.join(" ") }),
        shape("polyline", { class: "line", points: line.join(" ") }),
        shape("circle", { cx: x(time), cy: y(value), r: 3 }),
        shape("text", { class: "reading", x: left + 8, y: MARGIN.top + 14 }, reading),
      );
    }
    show(this.svg, ...shapes);
  }
}

/**
 * The next round number, and at least 1.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
  const factors = power === 1 ? [1, 2, 5] : [1, 1.5, 2, 2.5, 3, 4, 5, 7.5];
  return power * (factors.find((factor) => factor * power >= least) ?? 10);
}
