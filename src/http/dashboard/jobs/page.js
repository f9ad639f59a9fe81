// One job: what it does and its progress, and then its report and its rows.

import { openInBuilder } from "../builder/draft.js";
import { call, codeOf } from "../core/api.js";
import { without } from "../core/spec.js";
import { state } from "../core/store.js";
import { html, useLoad, usePolling, useState } from "../core/view.js";
import { count, time } from "../core/words.js";
import { CopyAsCurl, jobCommands } from "../ui/curl.js";
import { download, Download, FORMATS, formatsFor, stemOf } from "../ui/download.js";
import { Failure, Loading, Warnings } from "../ui/notices.js";
import { PagedRows } from "../ui/rows.js";
import { Badge, Cancel, Delete, Progress, tablesOf, titleOf } from "./parts.js";
import { Report } from "./report.js";
import { story } from "./story.js";

const PAUSE_MILLISECONDS = 400;
/** The server keeps so many rows of a result for paging, and can write those in any format. */
const KEPT_ROWS = 100_000;

/**
 * The formats in which the job's own rows can be had.
 * @param {Job} job
 */
function formatsOf({ result, spec, view }) {
  // A refresh keeps no result.
  if (!result || view) return [];
  const { rows, format, url, dataset_id, inputs_kept } = result;
  const hasAllRows =
    dataset_id || (format !== "none" && rows <= KEPT_ROWS) || (inputs_kept && spec.keep_order !== false);
  return hasAllRows ? formatsFor(rows) : FORMATS.filter(([own]) => url && own === format);
}

/** @param {Job} job */
function facts({ result, created_at, started_at, finished_at }) {
  const seconds = started_at && finished_at && (Date.parse(finished_at) - Date.parse(started_at)) / 1000;
  const all = [result && count(result.rows, "row"), seconds && `${seconds.toFixed(2)} s`, time(created_at)];
  return all.filter(Boolean).join(" · ");
}

/** @param {{job: Job, reload: () => void}} props */
function Shown({ job, reload }) {
  const { id, spec, result, finished_at } = job;
  const [formats, stem] = [formatsOf(job), stemOf(...tablesOf(job))];
  const [chosen, setFormat] = useState(spec?.output?.format ?? "");
  const format = formats.some(([own]) => own === chosen) ? chosen : formats[0]?.[0];
  const isOwnFile = result?.url && format === result.format;
  const save = () =>
    download(`/v1/jobs/${id}/links?name=${stem}${isOwnFile ? "" : `&format=${format}`}`, result?.bytes ?? 0);
  // The commands give the file, and do not save or send it once more.
  const forCurl = format
    ? { ...without(spec, ["save_as", "send_to", "webhook"]), output: isOwnFile ? spec.output : { format } }
    : spec;
  const steps = spec ? story(spec, job.inputs) : [];
  const savedName = result?.dataset_id && (spec.save_as.name ?? spec.save_as);
  return html`
    <div class="row spread fields">
      <div>
        <div class="row"><h1>${titleOf(job)}</h1><${Badge} job=${job} /></div>
        <p class="faint">${facts(job)}</p>
      </div>
      <div class="row fields">
        ${format && html`<${Download} format=${format} formats=${formats} change=${setFormat} run=${save} />`}
        ${!finished_at && !state.isReadOnly && html`<${Cancel} job=${job} then=${reload} />`}
      </div>
    </div>
    ${!finished_at && html`<div class="row whole"><${Progress} job=${job} /><span class="faint">${Math.floor(job.progress * 100)}%</span></div>`}
    <${Failure} error=${job.error?.detail} />
    <${Warnings} list=${job.warnings} />
    <section class="card" aria-label="What it does">
      ${spec?.sql && html`<pre>${spec.sql}</pre>`}
      ${steps.length > 0 && html`<ol>${steps.map((step) => html`<li>${step}</li>`)}</ol>`}
      <div class="row">
        ${savedName && html`<a class="button" href=${`#/datasets/${savedName}`}>Show ${savedName}</a>`}
        ${spec && !spec.sql && html`<button onClick=${() => openInBuilder(job)}>Open in the builder</button>`}
        ${spec && html`<${CopyAsCurl} commands=${jobCommands(forCurl, stem)} />`}
        ${finished_at && !state.isReadOnly && html`<${Delete} job=${job} then=${() => (location.hash = "#/jobs")} />`}
      </div>
    </section>
    ${result && spec.report && html`<${Report} job=${job} format=${format} />`}
    ${result && !job.view && (result.format !== "none" || result.dataset_id) && html`<${PagedRows} path=${`/v1/jobs/${id}/rows`} />`}`;
}

/** @param {{id: string}} props */
export function JobPage({ id }) {
  /** @type {import("../core/view.js").Loaded<Job>} */
  const loaded = useLoad(() => call("GET", `/v1/jobs/${id}`), []);
  usePolling(loaded, !loaded.value?.finished_at && codeOf(loaded.error) !== "not_found" && PAUSE_MILLISECONDS);
  return html`<${Loading} from=${loaded}>${(/** @type {Job} */ job) => html`<${Shown} job=${job} reload=${loaded.reload} />`}<//>`;
}
