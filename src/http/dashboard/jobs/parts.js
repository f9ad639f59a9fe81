// What the list of jobs shares with the screen of one.

import { call } from "../core/api.js";
import { labelsOf } from "../core/spec.js";
import { html } from "../core/view.js";
import { Action } from "../ui/notices.js";

const TITLE_CHARACTERS = 80;

/**
 * A job that cannot be read has no body.
 * @param {Job} job
 */
export const tablesOf = (job) => (job.spec ? labelsOf(job.spec, job.inputs) : [job.id]);

/** @param {Job} job */
export function titleOf(job) {
  if (!job.spec?.sql) return tablesOf(job).join(" + ");
  const sql = job.spec.sql.trim().replace(/\s+/g, " ");
  return sql.length > TITLE_CHARACTERS ? `${sql.slice(0, TITLE_CHARACTERS)}…` : sql;
}

/** @param {{job: Job}} props */
export const Badge = ({ job }) => html`<span class=${`badge ${job.status}`}>${job.status}</span>`;

/** @param {{job: Job}} props */
export const Progress = ({ job }) => html`<progress aria-label="Progress" value=${job.progress} />`;

/** @param {{job: Job, then: () => void}} props */
export const Cancel = ({ job, then }) =>
  html`<${Action} run=${() => call("POST", `/v1/jobs/${job.id}/cancel`).then(then)}>Cancel<//>`;

/** @param {{job: Job, then: () => void} & Spec} props */
export function Delete({ job, then, ...attributes }) {
  async function run() {
    if (!confirm(`Delete the job ${titleOf(job)} and its result? A dataset that it saved stays.`)) return;
    await call("DELETE", `/v1/jobs/${job.id}`);
    then();
  }
  return html`<${Action} run=${run} ...${attributes}>Delete<//>`;
}
