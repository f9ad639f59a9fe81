// The read options with which a misread file is put right.

import { choice, h } from "./dom.js";

const TYPES = ["text", "integer", "decimal", "float", "boolean", "date", "time", "timestamp", "timestamptz"];
/** @type {{name: string, label: string, formats: string[], values: [string, string][]}[]} */
const OPTIONS = [
  {
    name: "delimiter",
    label: "Delimiter",
    formats: ["csv"],
    values: [
      [",", "Comma"],
      [";", "Semicolon"],
      ["tab", "Tab"],
      ["|", "Bar"],
      ["::", "Two colons"],
      [" ", "Space"],
    ],
  },
  {
    name: "header",
    label: "First row",
    formats: ["csv", "xlsx"],
    values: [
      ["true", "Column names"],
      ["false", "Data"],
    ],
  },
  {
    name: "decimal",
    label: "Decimal mark",
    formats: ["csv", "xlsx", "json"],
    values: [
      [".", "1,234.5"],
      [",", "1.234,5"],
    ],
  },
  {
    name: "date_format",
    label: "Dates",
    formats: ["csv", "xlsx", "json"],
    values: [
      ["%d/%m/%Y", "31/01/2025"],
      ["%m/%d/%Y", "01/31/2025"],
      ["%d.%m.%Y", "31.01.2025"],
      ["%d/%m/%y", "31/01/25"],
      ["%m/%d/%y", "01/31/25"],
    ],
  },
  {
    name: "encoding",
    label: "Encoding",
    formats: ["csv", "json"],
    values: [
      ["windows-1252", "Western (1252)"],
      ["windows-1250", "Central European (1250)"],
      ["windows-1251", "Cyrillic (1251)"],
      ["shift_jis", "Shift JIS"],
      ["gb18030", "GB 18030"],
      ["utf-16le", "UTF-16"],
    ],
  },
  {
    name: "skip_footer",
    label: "Footer",
    formats: ["csv", "xlsx"],
    values: [
      ["1", "Skip the last line"],
      ["2", "Skip 2 lines"],
      ["3", "Skip 3 lines"],
    ],
  },
  { name: "on_bad_row", label: "Bad rows", formats: ["csv", "xlsx", "json"], values: [["skip", "Set them aside"]] },
];

/**
 * The controls for a file of this format, which change `query`. Typed formats have none.
 * @param {URLSearchParams} query
 * @param {string} format
 * @param {import("./api.js").Column[]} columns
 * @param {string} id makes the controls' ids unique
 */
export function readControls(query, format, columns, id) {
  /**
   * @param {string} name
   * @param {string} label
   * @param {[string, string][]} values
   */
  const control = (name, label, values, unset = "Automatic") =>
    choice(`${id}-${encodeURIComponent(name)}`, label, [["", unset], ...values], query.get(name) ?? "", (value) => {
      if (value) query.set(name, value);
      else query.delete(name);
      // These change the columns, whose types would then name none.
      if (name === "delimiter" || name === "header") columns.forEach((column) => query.delete(`type.${column.name}`));
    });
  const options = OPTIONS.filter((option) => option.formats.includes(format));
  if (!options.length) return [];
  const types = columns.map(({ name, type }) =>
    control(
      `type.${name}`,
      `Type of ${name}`,
      TYPES.map((t) => [t, t]),
      `Automatic (${type})`,
    ),
  );
  return [
    h("div", "row fields", ...options.map(({ name, label, values }) => control(name, label, values))),
    types.length > 0 && h("div", "row fields", ...types),
  ];
}
