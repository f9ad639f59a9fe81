// Reads a job's body, whichever shorthands it uses.

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** The fields of an input that say where its rows come from. */
export const SOURCE_FIELDS = [
  ...["dataset", "if_match", "query", "rows"],
  ...["union", "source_column", "new_columns"],
  ...["connection", "table", "path", "read"],
];

export const DEFAULT_THRESHOLD = 0.4;

/**
 * @param {Spec} spec
 * @returns {Spec[]} `from`, and each join
 */
export const inputsOf = (spec) => [
  typeof spec.from === "string" ? { dataset: spec.from } : spec.from,
  ...(spec.joins ?? []),
];

/**
 * @param {string | (string | Spec)[] | undefined} on
 * @returns {Spec[]} each with `left` and `right`
 */
export const keysOf = (on) =>
  [on ?? []].flat().map((key) => (typeof key === "string" ? { left: key, right: key } : key));

/**
 * @param {string | Spec} item a column's name, or an object with one or with an expression
 * @returns {string}
 */
export const termOf = (item) => (typeof item === "string" ? item : (item.column ?? item.expr));

/**
 * @param {string | Spec} item of `select` or `group_by`
 * @returns {string}
 */
export const nameOf = (item) => (typeof item === "string" ? item : (item.as ?? item.column));

/** @param {Spec} input */
const datasetName = (input) => (input.dataset && !UUID.test(input.dataset) ? input.dataset : undefined);

/**
 * The name by which expressions refer to each input. No two are the same, unless the job says so.
 * @param {Spec[]} inputs
 */
export function aliasesOf(inputs) {
  /** @type {string[]} */
  const aliases = [];
  inputs.forEach((input, n) => {
    const name = datasetName(input);
    const isTaken = aliases.includes(name) || inputs.some((other) => other.as === name);
    aliases.push(input.as || (name ? (isTaken ? `${name.slice(0, 120)}_${n + 1}` : name) : `t${n + 1}`));
  });
  return aliases;
}

/**
 * What the page calls each input.
 * @param {Spec} spec
 * @param {Job["inputs"]} read the datasets that a job read, which give the names of those that it has by id
 * @returns {string[]}
 */
export function labelsOf(spec, read = []) {
  if (spec.sql) return ["query"];
  const inputs = inputsOf(spec);
  const aliases = aliasesOf(inputs);
  /** @param {Spec} input */
  const labelOf = (input) =>
    datasetName(input) ??
    read.find(({ dataset_id }) => dataset_id === input.dataset)?.alias ??
    input.table ??
    input.path ??
    (input.union &&
      (input.union.length > 1 ? `${input.union[0]} and ${input.union.length - 1} more` : input.union[0])) ??
    (input.query && !input.as ? labelsOf(input.query, read).join(" + ") : undefined);
  const labels = inputs.map(labelOf);
  return labels.map((label, n) => (label && labels.indexOf(label) === n ? label : aliases[n]));
}

/**
 * @template {object} Value
 * @param {Value} object
 * @param {string[]} fields
 * @returns {Spec}
 */
export const without = (object, fields) =>
  Object.fromEntries(Object.entries(object).filter(([field]) => !fields.includes(field)));

/**
 * A job's body for another run, on its datasets as they are now, and with no effect but its result.
 * @param {Job} job
 * @returns {Spec}
 */
export function again({ spec, inputs }) {
  const [from, ...joins] = inputsOf(spec).map((input) => ({
    ...without(input, ["if_match"]),
    as: input.as ?? inputs.find(({ dataset_id }) => dataset_id === input.dataset)?.alias,
  }));
  return { ...without(spec, ["save_as", "send_to", "webhook"]), from, joins };
}
