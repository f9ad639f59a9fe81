// What changes a dataset. Each write holds only for the dataset as the page shows it.

import { call, changeDataset, ifUnchanged, referenceOf } from "../core/api.js";
import { noteWrite, state } from "../core/store.js";
import { html, useState } from "../core/view.js";
import { time, titleOf } from "../core/words.js";
import { FilePicker, Select, Text } from "../ui/controls.js";
import { CopyAsCurl, curl, quote } from "../ui/curl.js";
import { Action } from "../ui/notices.js";
import { pairsOf, usedFor } from "../ui/read-options.js";
import { enqueue } from "./queue.js";
import { ReadControls } from "./reading.js";

/** What is detected anew in each file, or holds for one file only. */
const OF_ONE_FILE = ["format", "delimiter", "header", "skip_rows", "sheet", "expect_rows", "new_columns"];
const NEVER = "never";

/**
 * @param {Dataset} dataset
 * @param {"append" | "replace"} mode
 * @param {File} file
 */
function addFile(dataset, mode, file) {
  const given = Object.entries(usedFor(dataset)).filter(([name]) => !OF_ONE_FILE.includes(name));
  // An option such as a footer to skip would lose rows of another file, so it is shown before it is used.
  const isRisky = given.some(([name]) => !name.startsWith("type."));
  enqueue({ file, mode, dataset, options: Object.fromEntries(given), status: isRisky ? "ready" : "waiting" });
}

/**
 * Without a question only where every row of the dataset came from that very file.
 * @param {Dataset} dataset
 * @param {File} file
 * @param {ReadValues} options
 */
export const readAgain = (dataset, file, options) =>
  enqueue({ file, mode: "replace", dataset, options, isConfirmed: state.sources.get(dataset.etag) === file });

/** @param {{dataset: Dataset}} props */
export function Changes({ dataset }) {
  const [name, setName] = useState(dataset.name ?? "");
  const [ttl, setTtl] = useState("");
  /** @param {Spec} changes */
  async function patch(changes) {
    const changed = await changeDataset(dataset, changes);
    if (changed.name === dataset.name) noteWrite();
    else location.replace(`#/datasets/${referenceOf(changed)}`);
  }
  async function remove() {
    if (!confirm(`Delete ${titleOf(dataset)}? This cannot be undone.`)) return;
    await call("DELETE", `/v1/datasets/${dataset.id}`, undefined, { headers: ifUnchanged(dataset) });
    location.hash = "#/datasets";
  }
  /** @type {(mode: "append" | "replace") => (files: File[]) => void} */
  const add = (mode) => (files) => files.forEach((file) => addFile(dataset, mode, file));
  const expiries = [
    ["", dataset.expires_at ? time(dataset.expires_at) : "Never"],
    ...(dataset.expires_at ? [[NEVER, "Never"]] : []),
    ...[
      ["1d", "In a day"],
      ["7d", "In a week"],
      ["30d", "In 30 days"],
    ],
  ];
  return html`
    <section class="card">
      <div class="row">
        <${FilePicker} multiple choose=${add("append")}>Append files<//>
        ${dataset.name && html`<${FilePicker} choose=${add("replace")}>Replace with a file<//>`}
        <${Action} run=${remove}>Delete<//>
      </div>
      <div class="row fields">
        <${Text} label="Name" value=${name} change=${setName} />
        <${Action} disabled=${!name || name === dataset.name} run=${() => patch({ name })}>Rename<//>
        <${Select} label="Expires" value=${ttl} options=${expiries} change=${setTtl} />
        <${Action} disabled=${!ttl} run=${() => patch({ ttl: ttl === NEVER ? null : ttl })}>Set the expiry<//>
      </div>
    </section>`;
}

/** @param {{dataset: Dataset, values: ReadValues, change: (values: ReadValues) => void, isOpen: boolean}} props */
export function Reading({ dataset, values, change, isOpen }) {
  const { name, read, columns } = dataset;
  const source = state.sources.get(dataset.etag);
  const isOtherSheet = values.sheet !== read.sheet;
  /** @type {(label: string, use: (file: File) => void) => unknown} */
  const withFile = (label, use) =>
    source
      ? html`<button onClick=${() => use(source)}>${label}</button>`
      : html`<${FilePicker} choose=${(/** @type {File[]} */ [file]) => use(file)}>${label}…<//>`;
  /** @param {File} file */
  function addSheet(file) {
    enqueue({ file, mode: "new", options: values, nameFrom: `${titleOf(dataset)} ${values.sheet}` });
    location.hash = "#/datasets";
  }
  const address = `${location.origin}/v1/datasets/${name}?${new URLSearchParams(pairsOf(values))}`;
  return html`
    <details class="card" open=${isOpen || undefined}>
      <summary>Misread? Change how the file is read</summary>
      <div class="stack">
        <${ReadControls} format=${read.format} columns=${isOtherSheet ? [] : columns} sheets=${read.sheets} values=${values} change=${change} />
        ${!source && html`<p class="faint">The server keeps the rows, and not the file, so you will be asked for the file.</p>`}
        <div class="row">
          ${withFile("Read again", (file) => readAgain(dataset, file, values))}
          ${isOtherSheet && withFile("Add this sheet as another dataset", addSheet)}
          ${source && html`<${CopyAsCurl} commands=${curl("-T", quote(`./${source.name}`), quote(address))} />`}
        </div>
      </div>
    </details>`;
}
