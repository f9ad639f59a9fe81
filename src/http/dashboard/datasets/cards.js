// A card for each upload that is waiting, under way, or in need of an answer.

import { codeOf, Problem } from "../core/api.js";
import { state } from "../core/store.js";
import { html } from "../core/view.js";
import { count, listed, size, titleOf } from "../core/words.js";
import { FilePicker } from "../ui/controls.js";
import { Failure } from "../ui/notices.js";
import { withOption } from "../ui/read-options.js";
import { changeUpload, dismiss, enqueue } from "./queue.js";
import { likelyFormat, ReadControls } from "./reading.js";

const SHOWN_COLUMNS = 8;

/** @param {Upload} upload */
function progressWords({ status, sentBytes, file }) {
  const sent = `${size(sentBytes)} of ${size(file.size)}`;
  if (status === "waiting") return "Waiting its turn";
  if (status === "offline") return `The link has dropped at ${sent}. It goes on when the server answers again.`;
  return status === "reading" ? "Sent. The server is reading it…" : `Sending: ${sent}`;
}

/** @param {{upload: Upload}} props */
const UnderWay = ({ upload }) => html`
  <progress aria-label=${`Uploading ${upload.file.name}`} max=${upload.file.size || 1} value=${upload.sentBytes} />
  <div class="row spread">
    <span class="faint" role="status">${progressWords(upload)}</span>
    <button onClick=${() => dismiss(upload)}>Cancel</button>
  </div>`;

/** @param {Dataset} dataset */
function contents({ rows, columns }) {
  const names = columns.slice(0, SHOWN_COLUMNS).map(({ name }) => name);
  if (columns.length > SHOWN_COLUMNS) names.push(`${columns.length - SHOWN_COLUMNS} more`);
  return `${count(rows, "row")} of ${listed(names)}`;
}

/** @param {{upload: Upload, dataset: Dataset, trial: Dataset}} props */
const Question = ({ upload, dataset, trial }) => html`
  <div class="notice warning stack tight" role="alert">
    <p>${titleOf(dataset)} has ${contents(dataset)}. This file gives ${contents(trial)}.</p>
    <p>If you go on, the dataset holds only this file's rows. Any that were appended are gone for good.</p>
  </div>
  <div class="row">
    <button class="primary" onClick=${() => changeUpload(upload, { status: "waiting", isConfirmed: true })}>
      Replace the ${count(dataset.rows, "row")}
    </button>
    <button onClick=${() => dismiss(upload)}>Keep the dataset as it is</button>
  </div>`;

/** @param {{upload: Upload}} props */
function Stopped({ upload }) {
  const { error, options, file, mode, dataset, nameFrom } = upload;
  /** @param {ReadValues} options */
  const start = (options) => changeUpload(upload, { options, status: "waiting" });
  /** @param {File[]} files */
  function chooseAgain([file]) {
    enqueue({ file, mode, dataset, nameFrom, options });
    dismiss(upload);
  }
  const isFileLost = Boolean(error) && !(error instanceof Problem);
  const canGoOn = !isFileLost && codeOf(error) !== "precondition_failed";
  /** @param {import("../ui/messages.js").Fix} fix */
  const apply = ({ option, value }) => start(withOption(options, option, value));
  return html`
    <${Failure} error=${error} apply=${apply} />
    ${!error && html`<p>The dataset's last file was read with these options. Check that they suit this one.</p>`}
    ${
      canGoOn &&
      html`
      <${ReadControls} format=${likelyFormat(file.name)} values=${options}
        change=${(/** @type {ReadValues} */ options) => changeUpload(upload, { options })} />`
    }
    <div class="row">
      ${canGoOn && html`<button class="primary" onClick=${() => start(options)}>${error ? "Read again" : "Read the file"}</button>`}
      ${isFileLost && html`<${FilePicker} class="button primary" choose=${chooseAgain}>Choose the file again<//>`}
      <button onClick=${() => dismiss(upload)}>Dismiss</button>
    </div>`;
}

/** @param {{upload: Upload}} props */
function Card({ upload }) {
  const { file, mode, dataset, status, trial } = upload;
  const purpose = dataset && ` · ${mode === "append" ? "to append to" : "to replace"} ${titleOf(dataset)}`;
  const Body = status === "asking" ? Question : status === "failed" || status === "ready" ? Stopped : UnderWay;
  return html`
    <section class="card tight" aria-label=${`Upload of ${file.name}`}>
      <h2>${file.name} <span class="faint">${size(file.size)}${purpose}</span></h2>
      <${Body} upload=${upload} dataset=${dataset} trial=${trial} />
    </section>`;
}

/** @param {{isShown?: (upload: Upload) => boolean}} props */
export const UploadCards = ({ isShown = () => true }) =>
  state.uploads.filter(isShown).map((upload) => html`<${Card} key=${upload.id} upload=${upload} />`);
