// The list of jobs.

import { call } from "../core/api.js";
import { stringify } from "../core/json.js";
import { state, update } from "../core/store.js";
import { html, useLoad, usePolling, useState } from "../core/view.js";
import { number, time } from "../core/words.js";
import { Empty, plainly, Select, Table, Text } from "../ui/controls.js";
import { Loading } from "../ui/notices.js";
import { Badge, Cancel, Delete, Progress, titleOf } from "./parts.js";

/** @typedef {{jobs: Job[], hasMore: boolean}} Found */

const PAGE_ROWS = 25;
const SEARCHED_ROWS = 500;
const TYPING_MILLISECONDS = 100;
const [BUSY_PAUSE, IDLE_PAUSE] = [500, 3000];
const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"];

/** @type {(field: keyof typeof state.jobList) => (value: string) => void} */
const setter = (field) => (value) => update({ jobList: { ...state.jobList, [field]: value } });

/**
 * @param {typeof state.jobList} filter
 * @param {number} limit
 * @param {AbortSignal} signal
 * @returns {Promise<Found>}
 */
async function find({ search, status }, limit, signal) {
  const query = new URLSearchParams({ limit: String(search ? SEARCHED_ROWS : Math.min(limit, SEARCHED_ROWS)) });
  if (status) query.set("status", status);
  /** @param {Job} job */
  const fits = (job) =>
    `${titleOf(job)} ${job.spec?.sql ?? ""} ${stringify(job.spec)}`.toLowerCase().includes(search.trim().toLowerCase());
  const jobs = [];
  for (;;) {
    const { items, next } = await call("GET", `/v1/jobs?${query}`, undefined, { signal });
    jobs.push(...items.filter(fits));
    if (!next || jobs.length >= limit)
      return { jobs: jobs.slice(0, limit), hasMore: Boolean(next) || jobs.length > limit };
    query.set("cursor", next);
  }
}

/** @param {{job: Job, reload: () => void}} props */
function Row({ job, reload }) {
  const Button = job.finished_at ? Delete : Cancel;
  return html`
    <tr>
      <td class="name"><a href=${`#/jobs/${job.id}`}>${titleOf(job)}</a></td>
      <td><${Badge} job=${job} /></td>
      <td class="number">${job.finished_at ? job.result && number(job.result.rows) : html`<${Progress} job=${job} />`}</td>
      <td class="faint">${time(job.created_at)}</td>
      <td class="number">${!state.isReadOnly && html`<${Button} job=${job} then=${reload} class="quiet" />`}</td>
    </tr>`;
}

export function JobsPage() {
  const [limit, setLimit] = useState(PAGE_ROWS);
  const { search, status } = state.jobList;
  const loaded = useLoad((signal) => find(state.jobList, limit, signal), [state.jobList, limit], TYPING_MILLISECONDS);
  usePolling(loaded, loaded.value?.jobs.some((job) => !job.finished_at) ? BUSY_PAUSE : IDLE_PAUSE);
  const heads = html`
    <th>Job</th><th>Status</th><th class="number">Rows</th><th>Submitted</th><th><span class="unseen">Actions</span></th>`;
  /** @param {Found} found */
  function show({ jobs, hasMore }) {
    if (!jobs.length && (search || status)) return html`<${Empty} title="No job fits" />`;
    if (!jobs.length) return html`<${Empty} title="No jobs yet"><a href="#/join">Build a join</a><//>`;
    return html`
      <${Table} label="Jobs" heads=${heads}>${jobs.map((job) => html`<${Row} key=${job.id} job=${job} reload=${loaded.reload} />`)}<//>
      ${hasMore && html`<p><button onClick=${() => setLimit(limit + PAGE_ROWS)}>Show older jobs</button></p>`}`;
  }
  return html`
    <h1>Jobs</h1>
    <div class="row fields">
      <${Text} label="Search tables and columns" type="search" value=${search} change=${setter("search")} />
      <${Select} label="Status" value=${status} options=${[["", "Any"], ...plainly(STATUSES)]} change=${setter("status")} />
    </div>
    <${Loading} from=${loaded}>${show}<//>`;
}
