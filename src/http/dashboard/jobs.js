// The list of jobs, and what it shares with the page of one.

import { call } from "./api.js";
import { action, empty, failure, fill, h, table } from "./dom.js";

/** @typedef {import("./api.js").Job} Job */

/** @param {Job} job */
export const titleOf = (job) => [...new Set(job.inputs.map((input) => input.alias))].join(" + ");

/** @param {Job} job */
export const badge = (job) => h("span", `badge ${job.status}`, job.status);

/** @param {Job} job */
export const progressBar = (job) => h("progress", { value: job.progress, "aria-label": "Progress" });

/**
 * @param {Job} job
 * @param {() => Promise<unknown>} then
 */
export const cancelButton = (job, then) =>
  action("Cancel", () => call("POST", `/v1/jobs/${job.id}/cancel`).then(then), { id: `cancel-${job.id}` });

/**
 * Draws `place` now, and again while it is on the page and `draw` returns true.
 * @param {HTMLElement} place
 * @param {() => Promise<boolean>} draw
 */
export async function follow(place, draw) {
  const notice = h("div", "stack");
  async function poll() {
    if (!place.isConnected) return;
    const goesOn = await draw().then(
      (more) => fill(notice) && more,
      (error) => fill(notice, failure(error)) && error.cause !== "not_found",
    );
    if (goesOn) setTimeout(poll, 500);
  }
  if (await draw()) setTimeout(poll, 300);
  return [notice, place];
}

export async function jobsPage() {
  const place = h("div", "stack");
  let [limit, shown] = [25, ""];
  async function draw() {
    /** @type {{items: Job[], next: string | null}} */
    const { items, next } = await call("GET", `/v1/jobs?limit=${limit}`);
    const state = JSON.stringify([limit, items]);
    if (state === shown) return true;
    shown = state;
    const rows = items.map((job) => [
      h("td", {}, h("a", { href: `#/jobs/${job.id}`, id: job.id }, titleOf(job))),
      h("td", {}, badge(job)),
      h("td", "number", job.finished_at ? job.result?.rows.toLocaleString() : progressBar(job)),
      h("td", "faint", new Date(job.created_at).toLocaleString()),
      h("td", "number", !job.finished_at && cancelButton(job, draw)),
    ]);
    const heads = [
      h("th", {}, "Job"),
      h("th", {}, "Status"),
      h("th", "number", "Rows"),
      h("th", {}, "Submitted"),
      h("th", {}, h("span", "unseen", "Actions")),
    ];
    const older =
      next &&
      limit < 10_000 &&
      h(
        "p",
        {},
        action("Show older jobs", () => ((limit += 25), draw()), { id: "older" }),
      );
    fill(
      place,
      items.length ? table("Jobs", heads, rows) : empty("No jobs yet", h("a", { href: "#/join" }, "Build a join")),
      older,
    );
    return true;
  }
  return [h("h1", {}, "Jobs"), ...(await follow(place, draw))];
}
