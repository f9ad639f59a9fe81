// Downloads. The page fetches a file itself, so that it can say why one failed.

import { call, request } from "../core/api.js";
import { html } from "../core/view.js";
import { Select } from "./controls.js";
import { Action } from "./notices.js";

/** @type {[string, string][]} */
export const FORMATS = [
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
/** A larger file is left to the browser once its answer has begun, so that it is never whole in memory. */
const HELD_BYTES = 256 << 20;
const SAVING_MILLISECONDS = 60_000;

/**
 * The formats that hold so many rows, the most usual first.
 * @param {number} rows
 */
export const formatsFor = (rows) => FORMATS.filter(([format]) => format !== "xlsx" || rows <= SHEET_ROWS);

/**
 * A name that the server takes for a file.
 * @param {string[]} words
 */
export function stemOf(...words) {
  const stem = words
    .join("_")
    .replace(/[^\w-]+/g, "_")
    .replace(/^[_-]+|_+$/g, "");
  return stem.slice(0, 128) || "result";
}

/**
 * @param {string} href
 * @param {string} name
 */
const saveAs = (href, name) => Object.assign(document.createElement("a"), { href, download: name }).click();

/**
 * @param {string} linkPath the route that makes the signed link
 * @param {number} expectedBytes
 */
export async function download(linkPath, expectedBytes) {
  const { url } = await call("POST", linkPath);
  // A link does not tell why it fails, so the page asks without its token, which stands last.
  const response = await request("GET", url.replace(/[?&]token=.*/, ""));
  const name = response.headers.get("content-disposition")?.match(/filename="(.*)"/)?.[1] ?? "";
  if (expectedBytes > HELD_BYTES) {
    await response.body?.cancel();
    return saveAs(url, name);
  }
  const blob = await response.blob().catch(() => {
    throw new Error("The download broke off, and nothing was saved. Try again, or choose another format.");
  });
  const href = URL.createObjectURL(blob);
  saveAs(href, name);
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MILLISECONDS);
}

/** @param {{format: string, formats: [string, string][], change: (format: string) => void, run: () => Promise<void>}} props */
export const Download = ({ format, formats, change, run }) => html`
  <${Select} label="Format" value=${format} options=${formats} change=${change} />
  <${Action} class="primary" run=${run}>Download<//>`;
