// Downloads, through signed links, since a browser sends no key with them.

import { call } from "./api.js";
import { action, choice, h } from "./dom.js";

/** @type {[string, string][]} */
const FORMATS = [
  ["xlsx", "Spreadsheet (xlsx)"],
  ["csv", "CSV"],
  ["tsv", "TSV"],
  ["json", "JSON"],
  ["jsonl", "JSON Lines"],
  ["parquet", "Parquet"],
  ["avro", "Avro"],
  ["arrow", "Arrow"],
];
const SHEET_ROWS = 1_048_575;

/** @param {number} rows */
export const formatFor = (rows) => (rows <= SHEET_ROWS ? "xlsx" : "csv");

/** @param {string} path the route that makes the link */
export async function save(path) {
  h("a", { href: (await call("POST", path)).url, download: true }).click();
}

/**
 * Runs a job, and downloads its result.
 * @param {import("./api.js").Spec} spec
 */
export async function runAndSave(spec) {
  /** @type {import("./api.js").Job} */
  let job = await call("POST", "/v1/jobs?wait=30", spec);
  while (!job.finished_at) job = await call("GET", `/v1/jobs/${job.id}?wait=30`);
  if (!job.result) throw new Error(job.error?.detail ?? "The job was cancelled.");
  await save(`/v1/jobs/${job.id}/links`);
}

/**
 * @param {number} rows
 * @param {(format: string) => Promise<void>} download
 */
export function downloader(rows, download) {
  let format = formatFor(rows);
  const formats = FORMATS.filter(([name]) => name !== "xlsx" || rows <= SHEET_ROWS);
  return [
    choice("format", "Format", formats, format, (value) => (format = value)),
    action("Download", () => download(format), { class: "primary" }),
  ];
}
