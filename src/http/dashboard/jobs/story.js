// What a job does, in words.

import { asText } from "../core/json.js";
import { DEFAULT_THRESHOLD, inputsOf, keysOf, labelsOf, nameOf, termOf } from "../core/spec.js";
import { count, IGNORED, listed } from "../core/words.js";
import { KINDS } from "../ui/kinds.js";

/** @typedef {(string | false | undefined | null | 0)[]} Pieces those that are no text are left out */

const SHOWN_NAMES = 12;
/** @type {Record<string, string>} */
const WORDS = {
  backward: "the latest at or before",
  forward: "the first at or after",
  nearest: "the nearest to",
  first: "Of several matches, take the first",
  last: "Of several matches, take the last",
  pair: "Pair the matches off, one to one",
  create: "as a new one",
  replace: "in the place of what is there",
  recreate: "after dropping the table that is there",
  append: "after what is there",
  replace_matching: "in the place of the matching rows",
};

/** @type {(pieces: Pieces, separator?: string) => string} */
const joined = (pieces, separator = " ") => pieces.filter(Boolean).join(separator);

/** @param {string[]} names */
const some = (names) =>
  listed(names.length > SHOWN_NAMES ? [...names.slice(0, SHOWN_NAMES), `${names.length - SHOWN_NAMES} more`] : names);

/** @param {(string | Spec)[]} items */
const order = (items) =>
  items.map((item) => termOf(item) + (typeof item !== "string" && item.desc ? " (highest first)" : "")).join(", then ");

/** @type {(input: Spec, label: string, read: Job["inputs"]) => string} */
function source({ union, query, rows, connection, unnest, where }, label, read) {
  const inner = query && `the rows of a query (${query.sql ?? story(query, read).join(" ")})`;
  const own = union ? `a stack of ${some(union)}` : rows ? `${count(rows.length, "row")} sent with the job` : label;
  const details = [unnest && `with a row for each piece of ${unnest.column}`, where && `only where ${where}`];
  return joined([inner ?? (connection ? `${label} from the connection ${connection}` : own), ...details], ", ");
}

/** @param {Spec} rule */
function match({ on, normalize, fuzzy, condition, asof }) {
  /** @type {(on: any, verb: string) => string[]} */
  const keys = (on, verb) => keysOf(on).map(({ left, right }) => `${termOf(left)} ${verb} ${termOf(right)}`);
  const ignored =
    normalize?.length && `(ignoring ${listed(normalize.map((/** @type {string} */ step) => IGNORED[step]))})`;
  const tolerance = asof?.tolerance !== undefined && asof.tolerance !== null && `by at most ${asText(asof.tolerance)}`;
  return joined(
    [
      joined([listed(keys(on, "equals")), ignored]),
      fuzzy &&
        `${listed(keys(fuzzy.on, "is like"))}, with a score of ${asText(fuzzy.threshold ?? DEFAULT_THRESHOLD)} or more`,
      condition,
      asof && joined([termOf(asof.right), "is", WORDS[asof.direction ?? "backward"], termOf(asof.left), tolerance]),
    ],
    ", and ",
  );
}

/** @type {(join: Spec, left: string, right: string, read: Job["inputs"]) => string} */
function joining(join, left, right, read) {
  const { type = "inner", multiple = "all", order_by, otherwise, changes, expect, min_match } = join;
  const rule = match(join);
  return joined([
    `Join ${source(join, right, read)}${rule && `, where ${rule}`}.`,
    ...(otherwise ?? []).map((/** @type {Spec} */ rule) => `Failing that, where ${match(rule)}.`),
    multiple !== "all" && `${WORDS[multiple]}${order_by?.length ? `, going by ${order(order_by)}` : ""}.`,
    `This gives: ${KINDS[type].words(left, right)}`.replace(/: ./, (start) => start.slice(1).toLowerCase()),
    changes && `List what differs in ${changes}.`,
    expect && `Fail unless the keys are ${expect.replaceAll("_", " ")}.`,
    min_match && "Fail if too few rows match.",
  ]);
}

/**
 * @param {Spec} spec
 * @param {Job["inputs"]} read
 * @returns {Pieces}
 */
function clauses(spec, read) {
  const [labels, [from, ...joins]] = [labelsOf(spec, read), inputsOf(spec)];
  const { where, group_by, select, having, distinct, order_by, distinct_on, offset, limit } = spec;
  /** @param {string | Spec} item */
  const column = (item) => (nameOf(item) === termOf(item) ? nameOf(item) : `${termOf(item)} as ${nameOf(item)}`);
  return [
    `Start with ${source(from, labels[0], read)}.`,
    ...joins.map((join, n) => joining(join, n ? "the result so far" : labels[0], labels[n + 1], read)),
    where && `Keep the rows where ${where}.`,
    group_by && (group_by.length ? `Make one row for each ${listed(group_by.map(nameOf))}.` : "Make one row of all."),
    select && `Show ${some(select.map(column))}.`,
    having && `Of those, keep the rows where ${having}.`,
    distinct && "Drop rows that repeat an earlier one.",
    order_by?.length && `Sort by ${order(order_by)}.`,
    distinct_on?.length && `Keep the first row for each ${listed(distinct_on)}.`,
    offset && `Skip ${count(offset, "row")}.`,
    (limit || limit === 0) && `Keep at most ${count(limit, "row")}.`,
  ];
}

/**
 * @param {Spec} spec
 * @param {Job["inputs"]} read
 * @returns {string[]} a sentence or a few for each step, but for those that its SQL says
 */
export function story(spec, read) {
  const { sql, save_as, send_to } = spec;
  /** @type {Pieces} */
  const steps = [
    ...(sql ? [] : clauses(spec, read)),
    save_as && `Save the dataset ${save_as.name ?? save_as}, ${WORDS[save_as.mode ?? "create"]}.`,
    send_to &&
      `Write ${send_to.table ?? send_to.path} to the connection ${send_to.connection}, ${WORDS[send_to.mode ?? "create"]}.`,
  ];
  return /** @type {string[]} */ (steps.filter(Boolean));
}
