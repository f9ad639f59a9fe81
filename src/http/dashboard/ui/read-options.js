// Every read option, as the page names it.

const SHEETS = ["xlsx", "xls", "ods"];
const GRIDS = ["csv", ...SHEETS];
const INFERRED = ["json", ...GRIDS];
const ALL = [...INFERRED, "parquet", "avro", "arrow"];

/**
 * @typedef {object} ReadOption
 * @property {string} label
 * @property {string[]} formats
 * @property {Record<string, string>} [values] the usual ones with their words. Without any, it is typed.
 * @property {string} [unset] the words for leaving it out
 * @property {boolean} [isOpen] other values may be typed
 * @property {boolean} [isRare]
 */

/** @param {string[]} values */
const asTheyAre = (values) => Object.fromEntries(values.map((value) => [value, value]));

export const TYPES = asTheyAre("text integer decimal float boolean date time timestamp timestamptz binary".split(" "));

/** @type {Record<string, ReadOption>} */
export const READ_OPTIONS = {
  sheet: { label: "Sheet", formats: SHEETS },
  delimiter: {
    label: "Delimiter",
    formats: ["csv"],
    isOpen: true,
    values: { ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", "::": "Two colons", spaces: "Spaces" },
  },
  header: { label: "First row", formats: [...GRIDS, "json"], values: { true: "Column names", false: "Data" } },
  skip_rows: { label: "Lines above the table", formats: GRIDS },
  skip_footer: { label: "Lines below the table", formats: GRIDS },
  summary_rows: { label: "Totals rows", formats: GRIDS, unset: "Set them aside", values: { keep: "Keep them" } },
  decimal: { label: "Decimal mark", formats: INFERRED, values: { ".": "1,234.5", ",": "1.234,5" } },
  date_format: {
    label: "Dates",
    formats: INFERRED,
    isOpen: true,
    values: {
      "%d/%m/%Y": "31/01/2025",
      "%m/%d/%Y": "01/31/2025",
      "%d.%m.%Y": "31.01.2025",
      "%d/%m/%y": "31/01/25",
      "%m/%d/%y": "01/31/25",
    },
  },
  encoding: {
    label: "Encoding",
    formats: ["csv", "json"],
    isOpen: true,
    values: {
      "windows-1252": "Western (1252)",
      "windows-1250": "Central European (1250)",
      "windows-1251": "Cyrillic (1251)",
      shift_jis: "Shift JIS",
      gb18030: "GB 18030",
      "utf-16le": "UTF-16",
    },
  },
  on_bad_row: { label: "Bad rows", formats: ALL, unset: "Refuse the file", values: { skip: "Set them aside" } },
  new_columns: { label: "Other columns", formats: ALL, unset: "Refuse the file", values: { allow: "Allow them" } },
  records: { label: "Path to the rows", formats: ["json"] },
  format: { label: "File format", formats: ALL, isRare: true, values: asTheyAre(ALL) },
  quote: {
    label: "Quotes",
    formats: ["csv"],
    isRare: true,
    isOpen: true,
    unset: "Double",
    values: { "'": "Single", none: "None" },
  },
  escape: { label: "Backslashes", formats: ["csv"], isRare: true, values: { "\\": "Escapes", none: "Plain text" } },
  comment: { label: "Comments start with", formats: ["csv"], isRare: true },
  empty: { label: "Quoted empty cells", formats: ["csv"], isRare: true, unset: "Null", values: { text: "Empty text" } },
  null: { label: "Words for null", formats: INFERRED, isRare: true },
  columns: { label: "Column names", formats: GRIDS, isRare: true },
  trim: { label: "Spaces around cells", formats: GRIDS, isRare: true, unset: "Drop", values: { false: "Keep" } },
  infer: { label: "Types", formats: INFERRED, isRare: true, values: { false: "All text" } },
  expect_rows: { label: "Expected rows", formats: ALL, isRare: true },
};

/** The options that single columns can have. */
const OF_COLUMNS = { type: "Type", decimal: "Decimal mark", date_format: "Dates" };
/** Stands between the words for null, which are one text on the page. */
export const NULL_SEPARATOR = " | ";

/** @param {string} format */
export const hasTypes = (format) => INFERRED.includes(format);

/** @param {string} name such as `header` or `type.zip` */
export function labelOf(name) {
  const [, option, column] = name.match(/^(\w+)\.(.*)$/s) ?? [];
  return column ? `${OF_COLUMNS[/** @type {keyof OF_COLUMNS} */ (option)]} of ${column}` : READ_OPTIONS[name].label;
}

/**
 * @param {string} name
 * @param {string} value
 */
export const wordsFor = (name, value) => READ_OPTIONS[name.split(".")[0]]?.values?.[value] ?? value;

/**
 * The options with which a dataset's last file was read.
 * @param {Dataset} dataset
 * @returns {ReadValues}
 */
export function usedFor({ read }) {
  const options = Object.entries(read).filter(([name]) => name in READ_OPTIONS || name.includes("."));
  return Object.fromEntries(
    options.map(([name, value]) => [name, [value].flat().join(name === "null" ? NULL_SEPARATOR : ",")]),
  );
}

/**
 * One option changed, and those dropped that described what it changes.
 * @param {ReadValues} values
 * @param {string} name
 * @param {string} value
 * @returns {ReadValues}
 */
export function withOption(values, name, value) {
  const isAnotherTable = ["format", "sheet"].includes(name);
  const movesColumns = isAnotherTable || ["delimiter", "header", "skip_rows", "columns", "records"].includes(name);
  /** @param {string} other */
  function stays(other) {
    if (other.includes(".")) return !movesColumns;
    if (isAnotherTable && ["header", "skip_rows", "skip_footer", "columns", "expect_rows"].includes(other))
      return false;
    if (name === "columns" && other === "header") return false;
    return name !== "format" || !value || READ_OPTIONS[other].formats.includes(value);
  }
  const kept = Object.entries(values).filter(([other]) => stays(other));
  return { ...Object.fromEntries(kept), [name]: value || undefined };
}

/**
 * @param {ReadValues} values
 * @returns {[string, string][]} as a query has them
 */
export const pairsOf = (values) =>
  Object.entries(values).flatMap(([name, value]) =>
    (value === undefined ? [] : name === "null" ? value.split(NULL_SEPARATOR) : [value]).map(
      (one) => /** @type {[string, string]} */ ([name, one]),
    ),
  );
