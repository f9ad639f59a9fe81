// Writes the SQL of the conditions that the builder's controls describe. Names and values are always quoted.

const NUMBER = /^-?\d+(\.\d+)?$/;

/** @param {string} type */
export const isNumber = (type) => ["integer", "decimal", "float"].includes(type);

/** @param {string} type */
export const isMoment = (type) => ["date", "timestamp", "timestamptz"].includes(type);

/** @param {string} column */
export const name = (column) => `"${column.replaceAll('"', '""')}"`;

/** @param {string} value */
const text = (value) => `'${value.replaceAll("'", "''")}'`;

/** @type {Record<string, (column: string, value: string) => string>} */
export const TESTS = {
  is: (column, value) => `${column} = ${value}`,
  "is not": (column, value) => `${column} IS DISTINCT FROM ${value}`,
  "is more than": (column, value) => `${column} > ${value}`,
  "is at least": (column, value) => `${column} >= ${value}`,
  "is less than": (column, value) => `${column} < ${value}`,
  "is at most": (column, value) => `${column} <= ${value}`,
  contains: (column, value) => `strpos(lower(${column}), lower(${value})) > 0`,
  "starts with": (column, value) => `starts_with(lower(${column}), lower(${value}))`,
  "is empty": (column) => `${column} IS NULL`,
  "is not empty": (column) => `${column} IS NOT NULL`,
};

const ORDER_TESTS = ["is more than", "is at least", "is less than", "is at most"];

/** @param {string} test */
export const needsValue = (test) => TESTS[test].length === 2;

/**
 * @param {Part} part
 * @param {string} rightAlias
 * @returns {string} empty where nothing has been typed yet
 */
function sqlOf(part, rightAlias) {
  /** @param {string} column */
  const right = (column) => `${name(rightAlias)}.${name(column)}`;
  switch (part.kind) {
    case "sql":
      return part.sql.trim();
    case "test": {
      const { column, test, value } = part;
      if (needsValue(test) && value === "") return "";
      // Text that reads as a number is ordered by its value, and equal only as text.
      const type = ORDER_TESTS.includes(test) ? (part.readsAs ?? part.type) : part.type;
      const isPlain = isNumber(type) && NUMBER.test(value) && !["contains", "starts with"].includes(test);
      return TESTS[test](name(column), isPlain ? value : text(value));
    }
    case "range":
      return `${name(part.left)} BETWEEN ${right(part.start)} AND ${right(part.end)}`;
    case "window": {
      /** @param {string} amount */
      const distance = (amount) =>
        part.unit ? `INTERVAL ${text(`${amount} ${part.unit}`)}` : NUMBER.test(amount) ? amount : text(amount);
      const [left, before, after] = [name(part.left), distance(part.before || "0"), distance(part.after || "0")];
      return `${right(part.right)} BETWEEN ${left} - ${before} AND ${left} + ${after}`;
    }
  }
}

/**
 * @param {Part[] | undefined} parts
 * @param {string} rightAlias for a join's condition
 */
export function allOf(parts = [], rightAlias = "") {
  const written = parts.map((part) => ({ part, sql: sqlOf(part, rightAlias) })).filter(({ sql }) => sql);
  return written.map(({ part, sql }) => (part.kind === "sql" && written.length > 1 ? `(${sql})` : sql)).join(" AND ");
}
