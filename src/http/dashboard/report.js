// The match report as a picture, with the way from each finding to what can be done about it.

import { again, call, send, submitAndShow } from "./api.js";
import { action, count, h, table } from "./dom.js";
import { formatFor, runAndSave } from "./download.js";
import { NORMALIZE } from "./step.js";

/** @typedef {import("./api.js").Job} Job */
/** @typedef {unknown[]} Key */
/** @typedef {{rows: number, matched_rows: number, unmatched_rows: number, null_key_rows: number, duplicate_keys: number, unmatched_sample: Key[]}} Side */
/** @typedef {{normalize: string[], rows_gained: number, keys_merged: number, example: {left: Key, right: Key}}} Suggestion */
/** @typedef {{key: Key, left_rows: number, right_rows: number}} KeyCount */
/** @typedef {{relationship: string, output_rows: number, left: Side, right: Side, largest_keys: KeyCount[], suggestions: Suggestion[]}} JoinReport */

/**
 * Parses JSON, keeping as text each number that JavaScript would change.
 * @param {string} text
 */
function parseExactly(text) {
  const keep = (/** @type {string} */ token) =>
    token[0] === '"' || String(Number(token)) === token ? token : `"${token}"`;
  return JSON.parse(text.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g, keep));
}

/** @param {Key} key */
const shownKey = (key) =>
  h("code", {}, key.map((part) => (typeof part === "object" ? JSON.stringify(part) : part)).join(", "));

/**
 * The job that gives the unmatched rows of one side of join `n`.
 * @param {Job} job
 * @param {number} n
 * @param {"left" | "right"} side
 */
async function unmatched(job, n, side) {
  const { from, joins, params } = again(job);
  const [before, bare] = [
    joins.slice(0, n),
    {
      ...joins[n],
      min_match: undefined,
      overlap: undefined,
      indicator: undefined,
      rule: undefined,
      changes: undefined,
    },
  ];
  if (side === "left" && !bare.asof) return { from, joins: [...before, { ...bare, type: "anti" }], params };
  const { as: alias, dataset, query, union, source_column, unnest } = joins[n];
  const rows = side === "left" ? { from, joins: before } : { from: { dataset, query, union, source_column, unnest } };
  /** @type {import("./api.js").Plan} */
  const { columns } = await call("POST", "/v1/plans", { ...rows, params });
  const select = columns.map(({ name }) => ({ column: side === "left" ? name : `${alias}.${name}`, as: name }));
  return {
    from,
    joins: [...before, { ...bare, type: side, indicator: "_side" }],
    where: `_side = '${side}_only'`,
    select,
    params,
  };
}

/**
 * @param {[string, number][]} parts each one's class and size
 * @param {string} style
 */
function bar(parts, style = "") {
  const spans = parts
    .filter(([, size]) => size > 0)
    .map(([name, size]) => {
      const span = h("span", name);
      span.style.flexGrow = String(size);
      return span;
    });
  return h("div", { class: `bar ${style}`, "aria-hidden": "true" }, ...spans);
}

/**
 * @param {string} name
 * @param {Side} side
 * @param {(() => Promise<void>) | false} download
 */
function sidePicture(name, side, download) {
  const keyless = Math.min(side.null_key_rows, side.unmatched_rows);
  /** @type {[string, number, string][]} */
  const parts = [
    ["matched", side.matched_rows, "matched"],
    ["unmatched", side.unmatched_rows - keyless, "unmatched"],
    ["keyless", keyless, "without a key"],
  ];
  const legend = parts
    .filter(([, rows]) => rows > 0)
    .map(([style, rows, words]) => h("span", `legend ${style}`, `${rows.toLocaleString()} ${words}`));
  const share = side.rows ? `${Math.floor((side.matched_rows / side.rows) * 1000) / 10}%` : "No rows";
  return h(
    "div",
    "stack tight",
    h("h3", {}, name),
    h("p", {}, h("span", "share", share), h("span", "faint", ` of ${count(side.rows, "row")} matched`)),
    bar(parts.map(([style, rows]) => [style, rows])),
    h("div", "row", ...legend),
    side.unmatched_sample.length > 0 &&
      h("div", "row", h("span", "faint", "Such as"), ...side.unmatched_sample.slice(0, 5).map(shownKey)),
    side.unmatched_rows > 0 && download && h("div", "row", action(`Download the unmatched rows of ${name}`, download)),
  );
}

/**
 * @param {Job} job
 * @param {number} n
 * @param {Suggestion} suggestion
 */
function suggested(job, n, { normalize, rows_gained, keys_merged, example }) {
  const spec = again(job);
  const rerun = () => submitAndShow({ ...spec, joins: spec.joins.with(n, { ...spec.joins[n], normalize }) });
  const ignored = new Intl.ListFormat("en").format(normalize.map((name) => NORMALIZE[name]));
  const risk = keys_merged ? `It would also merge ${count(keys_merged, "key")} with others.` : "It merges no keys.";
  const gain = h("strong", {}, `Ignoring ${ignored} would match ${count(rows_gained, "more row")}.`);
  const words = h(
    "div",
    {},
    h("p", {}, gain),
    h("p", {}, shownKey(example.left), " would meet ", shownKey(example.right), `. ${risk}`),
  );
  return h("div", "notice hint row spread", words, action("Rerun with this", rerun, { class: "primary" }));
}

/**
 * @param {KeyCount[]} keys
 * @param {string[]} names
 */
function largest(keys, names) {
  const pairs = (/** @type {KeyCount} */ key) => key.left_rows * key.right_rows;
  const rows = keys.slice(0, 5).map((key) => [
    h("td", {}, shownKey(key.key)),
    ...[key.left_rows, key.right_rows].map((rows) => h("td", "number", rows.toLocaleString())),
    h(
      "td",
      {},
      bar(
        [
          ["hint", pairs(key)],
          ["", pairs(keys[0]) - pairs(key)],
        ],
        "thin",
      ),
    ),
  ]);
  const heads = [
    h("th", {}, "Largest keys"),
    ...names.map((name) => h("th", "number", `Rows in ${name}`)),
    h("th", {}, "Pairs"),
  ];
  return table("Largest keys", heads, rows);
}

/** @param {Job} job */
export async function reportCards(job) {
  /** @type {{joins: JoinReport[]}} */
  const report = parseExactly(await send("GET", `/v1/jobs/${job.id}/report`));
  const { from, joins } = again(job);
  const aliases = [from, ...joins].map((input) => String(input.as));
  return report.joins.map((join, n) => {
    const names = [aliases.slice(0, n + 1).join(" + "), aliases[n + 1]];
    const sides = /** @type {const} */ (["left", "right"]).map((side, at) => {
      const download = async () =>
        runAndSave({ ...(await unmatched(job, n, side)), output: { format: formatFor(join[side].unmatched_rows) } });
      const { asof, type } = joins[n];
      return sidePicture(names[at], join[side], type !== "cross" && !(side === "right" && asof) && download);
    });
    const facts = h(
      "span",
      "faint",
      `${join.relationship.replaceAll("_", " ")} · ${count(Number(join.output_rows), "row")} out`,
    );
    return h(
      "section",
      "card",
      h("div", "row spread", h("h2", {}, "Match report"), facts),
      h("div", "halves", ...sides),
      h("div", "stack tight", ...join.suggestions.slice(0, 3).map((suggestion) => suggested(job, n, suggestion))),
      join.relationship !== "one_to_one" && join.largest_keys.length > 0 && largest(join.largest_keys, names),
    );
  });
}
