// The first page: dropping files in, and the list of datasets.

import { allDatasets, send } from "./api.js";
import { action, count, empty, failure, fill, h, loading, table } from "./dom.js";
import { readControls } from "./reading.js";

/**
 * The file behind each dataset that this page uploaded, by the dataset's id, so that it can be read again.
 * @type {Map<string, {file: File, query: URLSearchParams}>}
 */
export const sources = new Map();

/** Uploads go on while another page is shown. */
const underWay = h("div", "stack");
const list = h("div", "stack");
let started = 0;

/**
 * @param {string} method
 * @param {string} path
 * @param {File} file
 * @param {URLSearchParams} query
 * @param {HTMLProgressElement} bar
 * @returns {Promise<import("./api.js").Dataset>}
 */
export async function upload(method, path, file, query, bar) {
  const address = `${path}${path.includes("?") ? "&" : "?"}${query}`;
  const dataset = JSON.parse(await send(method, address, file, (share) => (bar.value = share)));
  sources.set(dataset.id, { file, query });
  return dataset;
}

/**
 * A legal name that no dataset has.
 * @param {File} file
 */
async function nameFor(file) {
  const plain = file.name
    .replace(/(\.\w{2,7}){1,2}$/, "")
    .normalize("NFD")
    .replace(/\p{M}/gu, "");
  const base =
    plain
      .replace(/\W+/g, "_")
      .slice(0, 100)
      .replace(/^_+|_+$/g, "") || "table";
  const taken = new Set((await allDatasets()).map((dataset) => dataset.name));
  let name = base;
  for (let n = 2; taken.has(name); n++) name = `${base}_${n}`;
  return name;
}

/** @param {File} file */
async function add(file) {
  const [card, query, id] = [h("div", "card tight"), new URLSearchParams(), `upload-${started++}`];
  underWay.append(card);
  async function attempt() {
    const bar = h("progress", { "aria-label": `Uploading ${file.name}` });
    fill(card, h("h2", {}, file.name), bar);
    try {
      await upload("POST", `/v1/datasets?name=${await nameFor(file)}`, file, query, bar);
      card.remove();
      showList();
    } catch (error) {
      const buttons = h(
        "div",
        "row",
        action("Read again", attempt, { class: "primary" }),
        h("button", { click: () => card.remove() }, "Dismiss"),
      );
      const format = file.name.match(/\.(xlsx|json|parquet|avro|arrow)/i)?.[1].toLowerCase() ?? "csv";
      fill(card, h("h2", {}, file.name), failure(error), ...readControls(query, format, [], id), buttons);
    }
  }
  await attempt();
}

/** @param {FileList | null | undefined} files */
export async function addAll(files) {
  for (const file of [...(files ?? [])]) await add(file);
}

async function listing() {
  const datasets = await allDatasets();
  if (!datasets.length) return [empty("No datasets yet", h("p", "faint", "Add two files above, and then join them."))];
  const rows = datasets.map(({ id, name, rows, columns, warnings, created_at }) => [
    h("td", {}, h("a", { href: `#/datasets/${id}` }, name ?? id)),
    h("td", "number", rows.toLocaleString()),
    h(
      "td",
      "faint",
      columns
        .slice(0, 30)
        .map((column) => column.name)
        .join(", "),
    ),
    h("td", {}, warnings.length > 0 && h("span", "badge warning", count(warnings.length, "warning"))),
    h("td", "faint", new Date(created_at).toLocaleString()),
  ]);
  const heads = ["Name", "Rows", "Columns", "Notes", "Added"].map((name) =>
    h("th", name === "Rows" ? "number" : "", name),
  );
  return [
    table("Datasets", heads, rows),
    h("p", {}, h("a", { href: "#/join", class: "button primary" }, "Join datasets")),
  ];
}

const showList = () => fill(list, loading(listing));

export function datasetsPage() {
  const input = h("input", { type: "file", multiple: true, class: "unseen" });
  input.addEventListener("change", () => addAll(input.files).then(() => (input.value = "")));
  const kinds = h(
    "span",
    "faint",
    "CSV and other delimited text, xlsx, JSON, Parquet, Avro, Arrow; plain, gzip, zstd or zip",
  );
  const zone = h("label", "card empty drop", h("strong", {}, "Drop files here, or choose them"), kinds, input);
  return [h("h1", {}, "Datasets"), zone, underWay, showList()];
}
