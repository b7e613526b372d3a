// Figures as people read them.

export const NONE = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number | null | undefined} value */
export function count(value) {
  return value == null ? NONE : (value < 10 ? fine : whole).format(value);
}

/** @param {number} value */
export function compact(value) {
  return short.format(value);
}

/** @param {number | null | undefined} value */
export function bytes(value) {
  if (value == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${fine.format(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number | null | undefined} share */
export function percent(share) {
  if (share == null) return NONE;
  return share > 0 && share < 0.001 ? "<0.1%" : `${fine.format(share * 100)}%`;
}

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (seconds == null) return NONE;
  const s = Math.max(0, Math.floor(seconds));
  const [m, h, d] = [60, 3600, 86400].map((unit) => Math.floor(s / unit));
  if (d) return `${d}d ${h % 24}h`;
  if (h) return `${h}h ${m % 60}m`;
  return m ? `${m}m ${s % 60}s` : `${s}s`;
}

/**
 * The time of day in the reader's zone.
 * @param {number | string} time
 */
export function clock(time) {
  return new Date(time).toLocaleTimeString("en-GB");
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}
