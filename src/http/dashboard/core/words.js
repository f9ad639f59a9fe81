// Counts, sizes, times and names, as the page words them.

import { asNumber } from "./json.js";

/** @param {unknown} amount */
export const number = (amount) => asNumber(amount).toLocaleString();

/**
 * @param {unknown} amount
 * @param {string} noun
 */
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  if (power === 0) return count(bytes, "byte");
  return `${(bytes / 1000 ** power).toLocaleString(undefined, { maximumFractionDigits: 1 })} ${" kMGT"[power]}B`;
}

/** @param {string} instant */
export const time = (instant) =>
  new Date(instant).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {string[]} items */
export const listed = (items) => new Intl.ListFormat("en-GB").format(items);

/** @param {Dataset} dataset */
export const titleOf = (dataset) => dataset.title ?? dataset.name ?? dataset.id;

/** @param {Column} column */
export const typeOf = ({ type, reads_as }) => (reads_as ? `${type}, reads as ${reads_as}` : type);

/** @type {Record<string, string>} */
export const IGNORED = {
  case: "letter case",
  trim: "spaces at the edges",
  accents: "accents",
  punctuation: "punctuation and spaces",
  zeros: "leading zeros",
};
