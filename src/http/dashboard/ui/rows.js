// The rows of a dataset or a result, a page at a time.

import { call } from "../core/api.js";
import { asText } from "../core/json.js";
import { html, useLoad, useState } from "../core/view.js";
import { number, typeOf } from "../core/words.js";
import { Table } from "./controls.js";
import { Loading } from "./notices.js";

/** @typedef {{offset: number, columns: Column[], rows: unknown[][], total: number, next: number | null}} Page */

const PAGE_ROWS = 25;
const SHOWN_CHARACTERS = 500;
/** A longer text may be cut by its cell, and is shown on hovering. */
const FITTING_CHARACTERS = 40;

/** @param {Column} column */
const alignment = ({ type, reads_as }) => (["integer", "decimal", "float"].includes(reads_as ?? type) ? "number" : "");

/** @param {{value: unknown, column: Column}} props */
function Cell({ value, column }) {
  if (value === null) return html`<td class=${`null ${alignment(column)}`}>null</td>`;
  const text = asText(value);
  const shown = text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  return html`<td class=${alignment(column)} title=${text.length > FITTING_CHARACTERS ? shown : undefined}>${shown}</td>`;
}

/** @param {Page} page */
function position({ offset, rows, total, next }) {
  if (total <= 1) return total ? "1 row" : "There are no rows.";
  const end = offset + rows.length;
  const rest = next === null && end < total ? ". The download has the rest." : "";
  return `Rows ${number(offset + 1)} to ${number(end)} of ${number(total)}${rest}`;
}

/** @param {{path: string}} props */
export function PagedRows({ path }) {
  // Pages of large rows are shorter, so the way back is remembered.
  const [offsets, setOffsets] = useState([0]);
  const offset = offsets[offsets.length - 1];
  const query = `offset=${offset}&limit=${PAGE_ROWS}&numbers=string`;
  const loaded = useLoad(async () => ({ ...(await call("GET", `${path}?${query}`)), offset }), [path, offset]);
  /** @param {Column} column */
  const head = (column) =>
    html`<th class=${alignment(column)}>${column.name} <span class="faint">${typeOf(column)}</span></th>`;
  /** @param {Page} page */
  const show = (page) => html`
    <div class="stack tight">
      <${Table} label="Rows" heads=${page.columns.map(head)}>
        ${page.rows.map(
          (row) => html`<tr>${row.map((value, n) => html`<${Cell} value=${value} column=${page.columns[n]} />`)}</tr>`,
        )}
      <//>
      <div class="row spread">
        <span class="faint">${position(page)}</span>
        <span class="row" hidden=${page.total === page.rows.length}>
          <button disabled=${!offset} onClick=${() => setOffsets(offsets.slice(0, -1))}>Previous</button>
          <button disabled=${page.next === null}
            onClick=${() => loaded.isCurrent && setOffsets([...offsets, page.next ?? 0])}>Next</button>
        </span>
      </div>
    </div>`;
  return html`<${Loading} from=${loaded}>${show}<//>`;
}
