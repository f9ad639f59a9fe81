// The first screen: dropping files in, and the list of datasets.

import { allConnections, allDatasets, referenceOf } from "../core/api.js";
import { state, update } from "../core/store.js";
import { html, useLoad, useState } from "../core/view.js";
import { count, number, size, time, titleOf } from "../core/words.js";
import { Empty, FilePicker, Quiet, Table, Text } from "../ui/controls.js";
import { columnsInDoubt, otherWarnings, Questions } from "../ui/doubts.js";
import { Loading } from "../ui/notices.js";
import { UploadCards } from "./cards.js";
import { Import } from "./import.js";
import { addAll } from "./queue.js";

const PAGE_ROWS = 50;
const SHOWN_COLUMNS = 30;
const byName = new Intl.Collator(undefined, { numeric: true });

/** @type {Record<string, (a: Dataset, b: Dataset) => number>} */
const ORDERS = {
  Name: (a, b) => byName.compare(titleOf(a), titleOf(b)),
  Rows: (a, b) => a.rows - b.rows,
  Size: (a, b) => a.bytes - b.bytes,
  Added: (a, b) => Date.parse(a.created_at) - Date.parse(b.created_at),
};

/** @param {Partial<typeof state.datasetList>} changes */
const changeList = (changes) => update({ datasetList: { ...state.datasetList, ...changes } });

/** @param {{name: string, class?: string}} props */
function SortingHead({ name, class: style }) {
  const { sortBy, isDescending } = state.datasetList;
  const direction = sortBy !== name ? undefined : isDescending ? "descending" : "ascending";
  const sort = () => changeList({ sortBy: name, isDescending: sortBy === name ? !isDescending : name !== "Name" });
  return html`<th class=${style} aria-sort=${direction}><button onClick=${sort}>${name}</button></th>`;
}

/** @param {{dataset: Dataset}} props */
function Row({ dataset }) {
  const { name, title, rows, bytes, columns, created_at } = dataset;
  /** @type {(list: unknown[], noun: string) => unknown} */
  const badge = ({ length }, noun) => length > 0 && html` <span class="badge warning">${count(length, noun)}</span>`;
  return html`
    <tr>
      <td class="name">
        <a href=${`#/datasets/${referenceOf(dataset)}`}>${titleOf(dataset)}</a>
        ${title && title !== name && html` <span class="faint">${name}</span>`}
        ${badge(columnsInDoubt(dataset), "question")}${badge(otherWarnings(dataset), "warning")}
      </td>
      <td class="number">${number(rows)}</td>
      <td class="number">${size(bytes)}</td>
      <td class="faint brief">${columns
        .slice(0, SHOWN_COLUMNS)
        .map((column) => column.name)
        .join(", ")}</td>
      <td class="faint">${time(created_at)}</td>
    </tr>`;
}

/** @param {{datasets: Dataset[]}} props */
function List({ datasets }) {
  const [limit, setLimit] = useState(PAGE_ROWS);
  if (!datasets.length)
    return html`<${Empty} title="No datasets yet"><p class="faint">Add two files above, and then join them.</p><//>`;
  const { search, sortBy, isDescending } = state.datasetList;
  /** @param {Dataset} dataset */
  const fits = ({ name, title, columns }) =>
    [name, title, ...columns.map((column) => column.name)].some((text) =>
      text?.toLowerCase().includes(search.trim().toLowerCase()),
    );
  const found = datasets.filter(fits).sort((a, b) => ORDERS[sortBy](a, b) * (isDescending ? -1 : 1));
  const heads = html`
    <${SortingHead} name="Name" /><${SortingHead} name="Rows" class="number" /><${SortingHead} name="Size" class="number" />
    <th>Columns</th><${SortingHead} name="Added" />`;
  return html`
    <div class="row spread fields">
      <${Text} label="Search names and columns" type="search" value=${search}
        change=${(/** @type {string} */ search) => changeList({ search })} />
      <a href="#/join" class="button primary">Join datasets</a>
    </div>
    <${Table} label="Datasets" heads=${heads}>
      ${found.slice(0, limit).map((dataset) => html`<${Row} key=${dataset.id} dataset=${dataset} />`)}
    <//>
    <div class="row spread">
      <span class="faint">${number(Math.min(limit, found.length))} of ${count(datasets.length, "dataset")}</span>
      ${found.length > limit && html`<button onClick=${() => setLimit(limit * 4)}>Show more</button>`}
    </div>`;
}

/**
 * The questions about the files that were uploaded here.
 * @param {{datasets: Dataset[]}} props
 */
function UploadQuestions({ datasets }) {
  const uploaded = datasets.filter(({ id, etag }) => state.sources.has(etag) && !state.postponed.includes(id));
  /** @param {Dataset} dataset */
  const card = (dataset) => html`
    <section key=${dataset.etag} class="card tight" aria-label=${`Questions about ${titleOf(dataset)}`}>
      <div class="row spread">
        <h2>${titleOf(dataset)} <span class="faint">can be read in more than one way</span></h2>
        <${Quiet} click=${() => update({ postponed: [...state.postponed, dataset.id] })}>Answer later<//>
      </div>
      <${Questions} dataset=${dataset} />
    </section>`;
  return uploaded.filter((dataset) => columnsInDoubt(dataset).length > 0).map(card);
}

export function DatasetsPage() {
  const datasets = useLoad(allDatasets, [state.revision]);
  const connections = useLoad(allConnections, []).value ?? [];
  return html`
    <h1>Datasets</h1>
    ${
      !state.isReadOnly &&
      html`
      <${FilePicker} class="card empty drop" multiple choose=${addAll}>
        <strong>Drop files here, or choose them</strong>
        <span class="faint">CSV and other delimited text, spreadsheets, JSON, Parquet, Avro, Arrow; plain, gzip, zstd or zip</span>
      <//>
      ${connections.length > 0 && html`<${Import} connections=${connections} />`}`
    }
    <${UploadCards} />
    <${UploadQuestions} datasets=${datasets.value ?? []} />
    <${Loading} from=${datasets}>${(/** @type {Dataset[]} */ all) => html`<${List} datasets=${all} />`}<//>`;
}
