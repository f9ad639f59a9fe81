// One job: its progress, and then its report and its rows.

import { again, call } from "./api.js";
import { copyAsCurl, jobCommand } from "./curl.js";
import { count, failure, fill, h, loading, warnings } from "./dom.js";
import { downloader, runAndSave, save } from "./download.js";
import { badge, cancelButton, follow, progressBar, titleOf } from "./jobs.js";
import { reportCards } from "./report.js";
import { pagedRows } from "./rows.js";

/**
 * A format other than the job's own takes another run.
 * @param {import("./api.js").Job} job
 * @param {string} format
 */
function download(job, format) {
  return format === job.result?.format
    ? save(`/v1/jobs/${job.id}/links`)
    : runAndSave({ ...again(job), report: false, output: { format } });
}

/** @param {string} id */
export function jobPage(id) {
  const place = h("div", "stack");
  async function draw() {
    /** @type {import("./api.js").Job} */
    const job = await call("GET", `/v1/jobs/${id}`);
    const { result, started_at, finished_at } = job;
    const seconds =
      started_at && finished_at && `${((Date.parse(finished_at) - Date.parse(started_at)) / 1000).toFixed(2)} s`;
    const facts = [result && count(result.rows, "row"), seconds, new Date(job.created_at).toLocaleString()].filter(
      Boolean,
    );
    const title = h(
      "div",
      {},
      h("div", "row", h("h1", {}, titleOf(job)), badge(job)),
      h("p", "faint", facts.join(" · ")),
    );
    const buttons = result
      ? downloader(result.rows, (format) => download(job, format))
      : [!finished_at && cancelButton(job, draw)];
    fill(
      place,
      h("div", "row spread fields", title, h("span", "row fields", ...buttons)),
      !finished_at && progressBar(job),
      job.error && failure(job.error.detail),
      warnings(job.warnings),
      result && job.spec.report === true && loading(() => reportCards(job)),
      (result?.url || result?.dataset_id) && pagedRows(`/v1/jobs/${id}/rows`),
      finished_at && h("div", "row", copyAsCurl(jobCommand(job.spec))),
    );
    return !finished_at;
  }
  return follow(place, draw);
}
