// The keys of a rule, and those that the values suggest.

import { call } from "../core/api.js";
import { html } from "../core/view.js";
import { IGNORED } from "../core/words.js";
import { Checks, plainly, Quiet, Rows, Select, Text } from "../ui/controls.js";
import { bound, firstOf } from "./extras.js";
import { name } from "./sql.js";

/** @typedef {{left: string, right: string, match_rate: number}} LikelyKey */

const FORMULA = "\0";
const SUGGESTED_KEYS = 3;

/**
 * A column, or a formula in its place.
 * @param {{label: string, value: string | Spec, columns: Column[], change: (value: string | Spec) => void}} props
 */
export function Term({ label, value, columns, change }) {
  const isFormula = typeof value !== "string";
  const options = columns.length ? [...plainly(columns.map(({ name }) => name)), [FORMULA, "A formula…"]] : [];
  /** @param {string} chosen */
  const choose = (chosen) => change(chosen === FORMULA ? { expr: name(String(value)) } : chosen);
  return html`
    <${Select} label=${label} value=${isFormula ? FORMULA : value} options=${options} change=${choose} />
    ${isFormula && html`<${Text} label=${`Formula for: ${label}`} value=${value.expr} change=${(/** @type {string} */ expr) => change({ expr })} />`}`;
}

/**
 * Two columns of one name, or else the first of each side.
 * @param {Sides} sides
 * @param {(type: string) => boolean} [isWanted]
 */
export function newKey({ left, right }, isWanted = () => true) {
  const shared = left.columns.find(
    ({ name, type }) => isWanted(type) && right.columns.some((other) => other.name === name),
  );
  return {
    left: (shared ?? firstOf(left.columns, isWanted)).name,
    right: (shared ?? firstOf(right.columns, isWanted)).name,
  };
}

/** @param {{keys: Spec[], sides: Sides, least?: number, change: (keys: Spec[]) => void}} props */
export function Keys({ keys, sides, least, change }) {
  /** @type {(key: Spec, replace: (key: Spec) => void) => unknown} */
  const row = (key, replace) =>
    Object.entries(sides).map(
      ([side, { name, columns }]) => html`
        <${Term} label=${`Column of ${name}`} columns=${columns} value=${key[side]}
          change=${(/** @type {unknown} */ term) => replace({ ...key, [side]: term })} />`,
    );
  return html`
    <${Rows} items=${keys} noun="key" least=${least} change=${change} row=${row} />
    <div class="row"><${Quiet} click=${() => change([...keys, newKey(sides)])}>Add a key<//></div>`;
}

/** @param {{rule: Spec, change: Change}} props */
export const Ignore = ({ rule, change }) =>
  rule.on?.length > 0 &&
  html`<${Checks} label="Ignore:" options=${Object.entries(IGNORED)} ...${bound(rule, change)("normalize")} />`;

/**
 * The likely keys between the last input and those before it. An input that is no dataset suggests none.
 * @param {Spec[]} inputs
 * @param {string[]} aliases
 * @param {Column[]} columns those so far
 * @returns {Promise<LikelyKey[]>}
 */
export async function likelyKeys(inputs, aliases, columns) {
  const datasets = inputs.map(({ dataset, union }) => dataset ?? union?.[0]);
  const right = datasets.pop();
  const lists = datasets.map(async (left, position) => {
    if (!left || !right) return [];
    /** @type {{items: LikelyKey[]}} */
    const { items } = await call("GET", `/v1/datasets/${left}/keys?with=${right}`).catch(() => ({ items: [] }));
    /** @param {string} own */
    const shown = (own) => [`${own}_${aliases[position]}`, own].find((one) => columns.some(({ name }) => name === one));
    return items.map((key, rank) => ({ ...key, rank, left: shown(key.left) ?? "" }));
  });
  // The server's rank weighs more than the match rate, which is also high for a column of few values.
  const all = (await Promise.all(lists)).flat().sort((a, b) => a.rank - b.rank || b.match_rate - a.match_rate);
  const unique = new Map(all.filter(({ left }) => left).map((key) => [JSON.stringify([key.left, key.right]), key]));
  return [...unique.values()].slice(0, SUGGESTED_KEYS);
}

/** @param {{likely: LikelyKey[], choose: (key: Spec) => void}} props */
export const Suggestions = ({ likely, choose }) => html`
  <div class="row">
    <span class="faint">${likely.length ? "Suggested from the values:" : "No two columns have a value in common as they stand."}</span>
    ${likely.map(
      ({ left, right, match_rate }) => html`
        <button onClick=${() => choose({ left, right })}>${left} = ${right} <span class="faint">${Math.floor(match_rate * 100)}% match</span></button>`,
    )}
  </div>`;
