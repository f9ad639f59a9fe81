// One dataset: how it was read, its rows, and the way to read it again.

import { call } from "./api.js";
import { copyAsCurl, uploadCommand } from "./curl.js";
import { action, count, h, warnings } from "./dom.js";
import { downloader, save } from "./download.js";
import { readControls } from "./reading.js";
import { pagedRows } from "./rows.js";
import { sources, upload } from "./uploads.js";

/** @param {import("./api.js").Dataset} dataset */
function repair({ id, name, read, columns, warnings }) {
  const source = sources.get(id);
  // What was given before is kept, and what was detected is detected again.
  const kept = Object.entries(read).filter(
    ([option]) => !["format", "compression", "delimiter", "header", "skip_rows"].includes(option),
  );
  const given = kept.flatMap(([option, value]) =>
    (option === "null" ? [value].flat() : [value]).map((one) => [option, String(one)]),
  );
  const query = new URLSearchParams(source?.query ?? given);
  const controls = readControls(query, read.format ?? "", columns, "read");
  if (!name || !controls.length) return null;
  const path = `/v1/datasets/${name}`;
  const picker = h("input", { type: "file", id: "source" });
  const bar = h("progress", { hidden: true, "aria-label": "Uploading" });
  async function readAgain() {
    const file = source?.file ?? picker.files?.[0];
    if (!file) throw new Error("Choose the file first. The server keeps its rows, and not the file as it was.");
    bar.hidden = false;
    const dataset = await upload("PUT", path, file, query, bar).finally(() => (bar.hidden = true));
    location.replace(`#/datasets/${dataset.id}`);
  }
  const buttons = h(
    "div",
    "row fields",
    !source && h("div", "field", h("label", { for: "source", class: "faint" }, "The file, once more"), picker),
    action("Read again", readAgain),
    source && copyAsCurl(uploadCommand(`${path}?${source.query}`, source.file)),
  );
  const summary = h("summary", {}, "Misread? Change how the file is read");
  return h(
    "div",
    "card",
    h("details", { open: warnings.length > 0 }, summary, h("div", "stack", ...controls, buttons, bar)),
  );
}

/** @param {string} id */
export async function datasetPage(id) {
  const path = `/v1/datasets/${id}`;
  /** @type {import("./api.js").Dataset} */
  const dataset = await call("GET", path);
  const { format, delimiter, header } = dataset.read;
  const facts = [
    count(dataset.rows, "row"),
    count(dataset.columns.length, "column"),
    format && `read as ${format}`,
    delimiter && `split at ${JSON.stringify(delimiter)}`,
    header === false && "no header",
  ];
  async function remove() {
    if (!confirm(`Delete ${dataset.name ?? dataset.id}? This cannot be undone.`)) return;
    await call("DELETE", path);
    location.hash = "#/datasets";
  }
  const title = h(
    "div",
    {},
    h("h1", {}, dataset.name ?? dataset.id),
    h("p", "faint", facts.filter(Boolean).join(" · ")),
  );
  const buttons = [...downloader(dataset.rows, (as) => save(`${path}/links?format=${as}`)), action("Delete", remove)];
  return [
    h("div", "row spread fields", title, h("span", "row fields", ...buttons)),
    warnings(dataset.warnings),
    pagedRows(`${path}/rows`),
    repair(dataset),
  ];
}
