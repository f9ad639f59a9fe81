// The result's columns: choosing, renaming, ordering and computing them, and totals by group.

import { nameOf, termOf } from "../core/spec.js";
import { html, useState } from "../core/view.js";
import { typeOf } from "../core/words.js";
import { Check, Checks, Quiet, Rows, Select, Text } from "../ui/controls.js";
import { ColumnSelect, firstOf } from "./extras.js";
import { isMoment, isNumber, name as quoted } from "./sql.js";

/** @typedef {string | Spec} Item of `select` or `group_by` */

const ALL = "*";

/** @type {Record<string, [words: string, sql: (column: string) => string]>} */
const TOTALS = {
  sum: ["Sum", (column) => `sum(${column})`],
  average: ["Average", (column) => `avg(${column})`],
  lowest: ["Lowest", (column) => `min(${column})`],
  highest: ["Highest", (column) => `max(${column})`],
  count: ["Count of values", (column) => `count(${column})`],
  distinct: ["Count of different values", (column) => `count(DISTINCT ${column})`],
  list: ["Values as one text", (column) => `string_agg(${column}::text, ', ')`],
};

/** @param {Item} item */
const isComputed = (item) => typeof item !== "string" && item.expr !== undefined;

/** @type {(select: Item[] | undefined, columns: Column[]) => Item[]} */
const spelledOut = (select = [ALL], columns) =>
  select.flatMap((item) => (item === ALL ? columns.map(({ name }) => name) : [item]));

/**
 * A `select` for other joined columns: those that are gone are dropped, and those that are new are added.
 * @param {Item[]} select
 * @param {string[]} before
 * @param {string[]} now
 */
export function refitted(select, before, now) {
  const kept = select.filter((item) => typeof item !== "string" || now.includes(item) || !before.includes(item));
  const added = now.filter(
    (name) => !before.includes(name) && !select.some((item) => [name, ALL].includes(termOf(item))),
  );
  return [...kept, ...added];
}

/** @param {{items: Item[], columns: Column[], change: (items: Item[]) => void}} props */
function List({ items, columns, change }) {
  /** @type {(item: Item, replace: (item: Item) => void, position: number) => unknown} */
  function row(item, replace, position) {
    const term = termOf(item);
    /** @param {string} as */
    const rename = (as) => replace(isComputed(item) ? { expr: term, as } : as ? { column: term, as } : term);
    /** @type {(step: number, words: string, arrow: string) => unknown} */
    const move = (step, words, arrow) => html`
      <${Quiet} aria-label=${`Move ${nameOf(item)} ${words}`} disabled=${items[position + step] === undefined}
        click=${() => change(items.toSpliced(position, 1).toSpliced(position + step, 0, item))}>${arrow}<//>`;
    const formula = html`
      <${Text} label="Formula" isWide placeholder="price * quantity" value=${term}
        change=${(/** @type {string} */ expr) => replace({ expr, as: nameOf(item) })} />`;
    return html`
      <span>${move(-1, "up", "↑")}${move(1, "down", "↓")}</span>
      ${isComputed(item) && formula}
      <${Text} label=${isComputed(item) ? "Name of the formula" : `Name of ${term}`} placeholder=${isComputed(item) ? "" : term}
        value=${typeof item === "string" ? "" : item.as} change=${rename} />`;
  }
  const computed = { expr: quoted(firstOf(columns, isNumber).name), as: `column_${items.length + 1}` };
  return html`
    <${Rows} items=${items} noun="column" least=${1} row=${row} change=${change} />
    <div class="row"><${Quiet} click=${() => change([...items, computed])}>Add a computed column<//></div>`;
}

/** @param {EditorProps} props `columns` are the joined ones */
export function Columns({ target, change, columns }) {
  const items = spelledOut(target.select, columns);
  /** @type {string[]} */
  const names = columns.map((/** @type {Column} */ { name }) => name);
  const [wasEdited] = useState(items.some((item) => typeof item !== "string"));
  /** @param {Item[]} select */
  const set = (select) => change({ select: JSON.stringify(select) === JSON.stringify(names) ? undefined : select });
  /** @type {(name: string) => (isOn: boolean) => void} */
  const toggle = (name) => (isOn) => {
    if (!isOn) return set(items.filter((item) => isComputed(item) || termOf(item) !== name));
    const next = items.findIndex((item) => names.indexOf(termOf(item)) > names.indexOf(name));
    set(items.toSpliced(next < 0 ? items.length : next, 0, name));
  };
  /** @param {Column} column */
  const tick = (column) => html`
    <${Check} key=${column.name} change=${toggle(column.name)}
      value=${items.some((item) => !isComputed(item) && termOf(item) === column.name)}>
      ${column.name} <span class="faint">${typeOf(column)}</span>
    <//>`;
  const canTick =
    !target.group_by &&
    items.every((item) => isComputed(item) || !termOf(item).includes(".") || names.includes(termOf(item)));
  return html`
    <fieldset>
      <legend>Output columns</legend>
      <div class="stack tight">
        ${canTick && html`<div class="row">${columns.map(tick)}</div>`}
        <details open=${wasEdited || !canTick || undefined}>
          <summary class="faint">Rename, order and compute columns</summary>
          <div class="stack tight"><${List} items=${items} columns=${columns} change=${set} /></div>
        </details>
      </div>
    </fieldset>`;
}

/**
 * What rows can be grouped by: each column, and the month and the year of each date.
 * @param {Column[]} columns
 * @returns {Item[]}
 */
const groupings = (columns) =>
  columns.flatMap(({ name, type }) => {
    const periods = isMoment(type) ? Object.entries({ month: "%Y-%m", year: "%Y" }) : [];
    return [
      name,
      ...periods.map(([period, pattern]) => ({
        expr: `to_char(${quoted(name)}, '${pattern}')`,
        as: `${name}_${period}`,
      })),
    ];
  });

/** @param {EditorProps} props */
function Totals({ target: { group_by, select = [] }, change, columns }) {
  const [column, setColumn] = useState(firstOf(columns, (type) => type === "decimal", isNumber).name);
  /** @type {Map<string, Item>} */
  const offered = new Map([...groupings(columns), ...group_by].map((item) => [nameOf(item), item]));
  /** @type {string[]} */
  const chosen = group_by.map(nameOf);
  /** @param {string[]} names */
  function group(names) {
    const added = names.filter((name) => !chosen.includes(name));
    const kept = select.filter(
      (/** @type {Item} */ item) => names.includes(termOf(item)) || !chosen.includes(termOf(item)),
    );
    change({ group_by: names.map((name) => offered.get(name)), select: kept.toSpliced(chosen.length, 0, ...added) });
  }
  /** @param {string} total */
  const add = (total) =>
    change({ select: [...select, { expr: TOTALS[total][1](quoted(column)), as: `${total}_${column}` }] });
  return html`
    <${Checks} label="One row for each:" value=${chosen} options=${[...offered.keys()].map((name) => [name, name])} change=${group} />
    <div class="row fields">
      <${ColumnSelect} label="Total of" columns=${columns} value=${column} change=${setColumn} />
      <${Select} label="Add a total" value="" change=${add}
        options=${[["", "Choose…"], ...Object.entries(TOTALS).map(([total, [words]]) => [total, words])]} />
    </div>`;
}

/** @type {Extra} */
export const TOTALS_BY_GROUP = {
  title: "Totals by group",
  fields: ["group_by"],
  start: () => ({ group_by: [], select: [{ expr: "count(*)", as: "rows" }] }),
  end: () => ({ select: undefined, having: undefined }),
  Editor: Totals,
};
