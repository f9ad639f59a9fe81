// The rows of a dataset or a result, a page at a time.

import { call } from "./api.js";
import { action, fill, h, loading, table } from "./dom.js";

const PAGE = 25;
const SHOWN_CHARACTERS = 500;

/** @param {string} type */
const alignment = (type) => (["integer", "decimal", "float"].includes(type) ? "number" : "");

/**
 * @param {unknown} value
 * @param {string} type
 */
function cell(value, type) {
  if (value === null) return h("td", `null ${alignment(type)}`, "null");
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  const shown = text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  return h("td", { class: alignment(type), title: text.length > 40 && shown }, shown);
}

/** @param {string} path */
export function pagedRows(path) {
  const place = h("div", "stack tight");
  /** @param {number[]} offsets where this page starts, after those of the pages before it */
  async function show(offsets) {
    const offset = offsets[offsets.length - 1];
    /** @type {{columns: import("./api.js").Column[], rows: unknown[][], total: number, available?: number, next: number | null}} */
    const page = await call("GET", `${path}?offset=${offset}&limit=${PAGE}&numbers=string`);
    const heads = page.columns.map(({ name, type }) => h("th", alignment(type), name, h("span", "faint", type)));
    const rows = page.rows.map((row) => row.map((value, n) => cell(value, page.columns[n].type)));
    const [first, last, total] = [offset + 1, offset + rows.length, page.total].map((n) => n.toLocaleString());
    const rest = page.next === null && offset + rows.length < page.total ? ". The download has the rest." : "";
    const previous = action("Previous", () => show(offsets.slice(0, -1)), { id: "previous", disabled: !offset });
    const next = action("Next", () => show([...offsets, page.next ?? 0]), { id: "next", disabled: page.next === null });
    const position = h(
      "span",
      "faint",
      page.total ? `Rows ${first} to ${last} of ${total}${rest}` : "There are no rows.",
    );
    const turning = page.total > rows.length && h("span", "row", previous, next);
    return fill(place, table("Rows", heads, rows), h("div", "row spread", position, turning));
  }
  return loading(async () => [await show([0])]);
}
