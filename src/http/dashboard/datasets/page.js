// One dataset: its rows, how it was read, and the ways to change it.

import { call, referenceOf } from "../core/api.js";
import { state } from "../core/store.js";
import { html, useEffect, useLoad, useState } from "../core/view.js";
import { count, size, time, titleOf } from "../core/words.js";
import { otherWarnings, Questions } from "../ui/doubts.js";
import { download, Download, formatsFor } from "../ui/download.js";
import { Loading, Warnings } from "../ui/notices.js";
import { usedFor, withOption } from "../ui/read-options.js";
import { PagedRows } from "../ui/rows.js";
import { UploadCards } from "./cards.js";
import { Changes, readAgain, Reading } from "./changes.js";
import { Rejects } from "./rejects.js";

/** @param {Dataset} dataset */
function facts({ name, title, rows, columns, bytes, read, expires_at }) {
  const all = [
    title && title !== name && name,
    count(rows, "row"),
    count(columns.length, "column"),
    size(bytes),
    read.format && `read as ${read.format}`,
    read.sheet && `sheet ${read.sheet}`,
    expires_at && `expires ${time(expires_at)}`,
  ];
  return all.filter(Boolean).join(" · ");
}

/** @param {{dataset: Dataset}} props */
function Version({ dataset }) {
  const formats = formatsFor(dataset.rows);
  const [format, setFormat] = useState(formats[0][0]);
  const [values, setValues] = useState(usedFor(dataset));
  const path = `/v1/datasets/${dataset.id}`;
  const warnings = otherWarnings(dataset);
  const canRead = !state.isReadOnly && dataset.name !== null && dataset.read.format !== undefined;
  /** @param {import("../ui/messages.js").Fix} fix */
  function apply({ option, value }) {
    const [source, fixed] = [state.sources.get(dataset.etag), withOption(values, option, value)];
    setValues(fixed);
    if (source) readAgain(dataset, source, fixed);
    else document.querySelector("details.card")?.scrollIntoView();
  }
  return html`
    <div class="row spread fields">
      <div><h1>${titleOf(dataset)}</h1><p class="faint">${facts(dataset)}</p></div>
      <div class="row fields">
        <${Download} format=${format} formats=${formats} change=${setFormat}
          run=${() => download(`${path}/links?format=${format}`, dataset.bytes)} />
      </div>
    </div>
    <${Questions} dataset=${dataset} />
    <${Warnings} list=${warnings} apply=${canRead ? apply : undefined} />
    <${PagedRows} path=${`${path}/rows`} />
    ${dataset.rejected_rows > 0 && html`<${Rejects} dataset=${dataset} />`}
    ${canRead && html`<${Reading} dataset=${dataset} values=${values} change=${setValues} isOpen=${warnings.length > 0} />`}
    ${!state.isReadOnly && html`<${Changes} dataset=${dataset} />`}`;
}

/** @param {{id: string}} props its name or its id */
export function DatasetPage({ id }) {
  /** @type {import("../core/view.js").Loaded<Dataset>} */
  const loaded = useLoad(() => call("GET", `/v1/datasets/${id}`), [state.revision]);
  // A replacement has a new id, and the same name.
  const name = loaded.value?.name;
  useEffect(() => void (name && name !== id && location.replace(`#/datasets/${name}`)), [name]);
  /** @param {Upload} upload */
  const isShown = ({ dataset }) => dataset !== undefined && referenceOf(dataset) === id;
  return html`
    <${Loading} from=${loaded}>${(/** @type {Dataset} */ dataset) => html`<${Version} key=${dataset.etag} dataset=${dataset} />`}<//>
    <div class="stack pinned"><${UploadCards} isShown=${isShown} /></div>`;
}
