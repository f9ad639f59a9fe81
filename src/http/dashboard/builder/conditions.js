// Filters, and the conditions of a join.

import { html } from "../core/view.js";
import { plainly, Quiet, Rows, Select, Text } from "../ui/controls.js";
import { bound, ColumnSelect, firstOf } from "./extras.js";
import { isMoment, isNumber, needsValue, TESTS } from "./sql.js";

/** @typedef {{part: any, change: (part: Part) => void, columns: Column[], sides: Sides}} PartProps */

/** @type {(part: Part, change: (part: Part) => void) => ReturnType<bound>} */
const fieldsOf = (part, change) => bound(part, (changes) => change({ ...part, ...changes }));

/** @type {(columns: Column[], name: string) => Column} */
const named = (columns, name) => columns.find((column) => column.name === name) ?? { name, type: "text" };

/** @param {Column} column */
const tested = ({ name, type, reads_as }) => ({ column: name, type, readsAs: reads_as });

/** @type {(column: Column) => Part} */
const newTest = (column) => ({ kind: "test", ...tested(column), test: "is", value: "" });

/** @param {Column} left */
const unitFor = (left) => (isMoment(left.type) ? "days" : "");

/** @type {(sides: Sides) => Part} */
export function newWindow(sides) {
  const left = firstOf(sides.left.columns, isMoment, (type) => type !== "integer" && isNumber(type), isNumber);
  const right = firstOf(sides.right.columns, (type) => type === left.type, isMoment(left.type) ? isMoment : isNumber);
  return { kind: "window", left: left.name, right: right.name, before: "3", after: "3", unit: unitFor(left) };
}

/** @type {(sides: Sides) => Part} */
function newRange(sides) {
  const left = firstOf(sides.left.columns, isMoment, isNumber);
  const start = firstOf(sides.right.columns, (type) => type === left.type);
  const end = firstOf(
    sides.right.columns.filter((column) => column !== start),
    (type) => type === left.type,
  );
  return { kind: "range", left: left.name, start: start.name, end: end.name };
}

/** @param {PartProps} props */
function Test({ part, change, columns }) {
  const field = fieldsOf(part, change);
  /** @param {string} name */
  const choose = (name) => change({ ...part, ...tested(named(columns, name)) });
  return html`
    <${ColumnSelect} label="Column" columns=${columns} value=${part.column} change=${choose} />
    <${Select} label="Test" options=${plainly(Object.keys(TESTS))} ...${field("test")} />
    ${needsValue(part.test) && html`<${Text} label="Value" placeholder=${isMoment(part.type) ? "2025-01-31" : undefined} ...${field("value")} />`}`;
}

/** @param {PartProps} props */
function Window({ part, change, sides: { left, right } }) {
  const field = fieldsOf(part, change);
  /** @param {string} name */
  const choose = (name) => change({ ...part, left: name, unit: unitFor(named(left.columns, name)) });
  const amount = { type: "number", step: "any", class: "short" };
  return html`
    <${ColumnSelect} label=${`In ${right.name}`} columns=${right.columns} ...${field("right")} />
    <${Text} label=${part.unit ? "At most so much before" : "At most so much below"} ...${amount} ...${field("before")} />
    <${Text} label=${part.unit ? "or after" : "or above"} ...${amount} ...${field("after")} />
    ${part.unit && html`<${Select} label="Unit" options=${plainly(["days", "hours", "minutes", "seconds"])} ...${field("unit")} />`}
    <${ColumnSelect} label=${`Compared with, in ${left.name}`} columns=${left.columns} value=${part.left} change=${choose} />`;
}

/** @param {PartProps} props */
function Range({ part, change, sides: { left, right } }) {
  const field = fieldsOf(part, change);
  return html`
    <${ColumnSelect} label=${`In ${left.name}`} columns=${left.columns} ...${field("left")} />
    <${ColumnSelect} label=${`From, in ${right.name}`} columns=${right.columns} ...${field("start")} />
    <${ColumnSelect} label=${`To, in ${right.name}`} columns=${right.columns} ...${field("end")} />`;
}

/** @param {PartProps} props */
const Formula = ({ part, change }) =>
  html`<${Text} label="Condition, in SQL" isWide placeholder="amount > 100 OR city = 'Graz'" ...${fieldsOf(part, change)("sql")} />`;

const EDITORS = { test: Test, window: Window, range: Range, sql: Formula };

/**
 * With `sides` it edits a join's condition, and otherwise a filter on `columns`.
 * @param {{parts?: Part[], change: (parts: Part[]) => void, columns?: Column[], sides?: Sides}} props
 */
export function Conditions({ parts = [], change, columns = [], sides }) {
  /** @type {(part: Part, replace: (part: Part) => void) => unknown} */
  const row = (part, replace) =>
    html`<${EDITORS[part.kind]} part=${part} change=${replace} columns=${columns} sides=${sides} />`;
  /** @type {[string, Part][]} */
  const offers = sides
    ? [
        ["Add a window", newWindow(sides)],
        ["Add a range", newRange(sides)],
      ]
    : [["Add a test", newTest(firstOf(columns))]];
  offers.push(["Add a formula", { kind: "sql", sql: "" }]);
  return html`
    <${Rows} items=${parts} noun="condition" change=${change} row=${row} />
    <div class="row">${offers.map(([words, part]) => html`<${Quiet} click=${() => change([...parts, part])}>${words}<//>`)}</div>`;
}

/**
 * @param {string} title
 * @param {string} field `where` or `having`
 * @param {string} columns the name of the editor's property with the columns that it may test
 * @returns {Extra}
 */
export const filter = (title, field, columns) => ({
  title,
  fields: [field],
  start: (props) => ({ [field]: [newTest(firstOf(props[columns]))] }),
  Editor: (/** @type {EditorProps} */ props) => html`
    <${Conditions} parts=${props.target[field]} columns=${props[columns]}
      change=${(/** @type {Part[]} */ parts) => props.change({ [field]: parts })} />`,
});
