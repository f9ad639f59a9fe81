// From a job's body to a draft's, which the controls edit, and back.

import { aliasesOf, inputsOf, keysOf, SOURCE_FIELDS, without } from "../core/spec.js";
import { allOf } from "./sql.js";

const CONDITIONS = ["where", "having", "condition"];
/** A cross join has none of these. The draft keeps them for the next type that is chosen. */
const OF_MATCHING = "on normalize nulls_match multiple order_by condition fuzzy asof otherwise expect".split(" ");
/** An empty list is not the same as none for these. */
const KEPT_EMPTY = ["group_by", "select", "union", "rows"];
/** A job that gives no rows is not refused for a doubt, so its columns and counts are known before the answer. */
const NO_ROWS = { format: "none" };

/**
 * @param {Spec} object a job, an input or a rule
 * @returns {Spec}
 */
function opened(object) {
  const given = Object.entries(object).filter(([, value]) => value !== null && value !== undefined);
  return Object.fromEntries(
    given.map(([field, value]) => [field, CONDITIONS.includes(field) ? [{ kind: "sql", sql: value }] : value]),
  );
}

/** @param {Spec} rule */
const openedRule = (rule) => ({
  ...opened(rule),
  on: keysOf(rule.on),
  fuzzy: rule.fuzzy ? { ...rule.fuzzy, on: keysOf(rule.fuzzy.on) } : undefined,
});

/**
 * @param {Spec} body
 * @returns {Spec}
 */
export function fromBody(body) {
  const [from, ...joins] = inputsOf(body);
  return {
    ...opened(body),
    from: opened(from),
    joins: joins.map((join) => ({
      ...openedRule(join),
      type: join.type ?? "inner",
      otherwise: join.otherwise?.map(openedRule),
    })),
    save_as: typeof body.save_as === "string" ? { name: body.save_as } : (body.save_as ?? undefined),
  };
}

/**
 * Writes its conditions, and leaves out what is empty.
 * @param {Spec} object
 * @param {string} [rightAlias]
 * @returns {Spec}
 */
function closed(object, rightAlias) {
  const written = Object.entries(object).map(([field, value]) => [
    field,
    CONDITIONS.includes(field) ? allOf(value, rightAlias) : value,
  ]);
  return Object.fromEntries(
    written.filter(([field, value]) => value !== undefined && (value.length !== 0 || KEPT_EMPTY.includes(field))),
  );
}

/**
 * @param {Spec} rule
 * @param {string} alias
 */
function closedRule(rule, alias) {
  const own = rule.on?.length ? rule : without(rule, ["normalize"]);
  return closed({ ...own, fuzzy: rule.fuzzy && closed(rule.fuzzy) }, alias);
}

/**
 * @param {Spec} spec a draft's
 * @returns {Spec}
 */
export function toBody(spec) {
  const inputs = inputsOf(spec);
  const aliases = aliasesOf(inputs);
  const [from, ...joins] = inputs.map((input, n) => {
    const own = input.type === "cross" ? without(input, OF_MATCHING) : input;
    const otherwise = own.otherwise?.map((/** @type {Spec} */ rule) => closedRule(rule, aliases[n]));
    const as = aliases[n] === input.dataset ? undefined : aliases[n];
    return closedRule({ ...own, as, otherwise, unnest: own.unnest && closed(own.unnest) }, aliases[n]);
  });
  return { from, joins, ...closed(without(spec, ["from", "joins"])) };
}

/**
 * The job that gives all rows of one input.
 * @param {Spec} body
 * @param {Spec} input
 * @param {string[]} also further fields of the input that apply
 */
export function ofInput({ params }, input, ...also) {
  const fields = Object.entries(input).filter(([field]) => [...SOURCE_FIELDS, ...also].includes(field));
  return { from: Object.fromEntries(fields), params, output: NO_ROWS };
}

/**
 * The job that gives the rows after its first joins, with none of their checks.
 * @param {Spec} body
 * @param {number} count
 */
export const upToJoin = ({ from, joins, params }, count) => ({
  from,
  joins: joins.slice(0, count).map((/** @type {Spec} */ join) => without(join, ["expect", "min_match"])),
  params,
  output: NO_ROWS,
});
