// The server's messages name fields, routes and flags. This puts them in the words of the page's own controls.

import { labelOf, READ_OPTIONS, wordsFor } from "./read-options.js";

/** @typedef {{label: string, option: string, value: string}} Fix a read option that a message offers */

/** Users' text stands in double quotes, and stays as it is. */
const QUOTED = /("(?:[^"\\]|\\.)*")/;
const OPTIONS = Object.keys(READ_OPTIONS).join("|");
/** Such as `on_bad_row=skip` or `type.unit price=text`. */
const SETTING = `(?<option>(?:type|decimal|date_format)\\.[^=]+?|${OPTIONS})=(?<value>\\S+?)(?=[.,]?(?:\\s|$))`;
/** Such as `date_format.day, such as`. */
const OF_COLUMN = "(?<ofColumn>(?:decimal|date_format)\\..+?)(?=, such as)";
const WITH_UNDERSCORE = Object.keys(READ_OPTIONS).filter((name) => name.includes("_"));
const SPELLED = new Map(Object.entries({ tab: "\t", semicolon: ";" }));

/** @type {[RegExp, string][]} */
const PHRASES = [
  [/ GET \/v1\/\w+ lists them\./, ""],
  [/ Send the file as the body, as curl -T FILE does\./, ""],
  [/The dataset's \/rejects lists/, "“Skipped rows” lists"],
  [/Choose with sheet\./, "Choose another under “Sheet”."],
  [/name it with null,/, "list it under “Words for null”,"],
  [/type, decimal or date_format/, "type, “Decimal mark” or “Dates”"],
  [/set new_columns to allow/, "pass new_columns=allow"],
  [/"new_columns": "allow"/, "“Allow columns that only some have”"],
  [/Name its encoding, such as (encoding=\S+),/, "Pass $1 or another,"],
  [/pass records, such as /, "pass "],
  [/has been written since: .*/, "has been changed since this page showed it, so nothing was done. Look at it again."],
  [/, so no etag matches\. .*/, " any more, so nothing was done."],
  [/or replace it: PUT, or the mode replace/, "or replace that dataset"],
  [/has been removed, as --result-ttl says\. .*/, "has expired. Open the job in the builder, and run it again."],
  [/Submit it again with "keep_inputs": true/, "Open it in the builder, and run it again"],
  [/Run it with "report": true and no min_match/, "Remove the check, and read the match report"],
  [/with "report": true/, "in the match report"],
  [
    /"report": true names them, and "multiple" or "expect" guards against them/,
    "To take one row for each key, change “Where several rows match”",
  ],
  [/: "report": true shows/, ": the match report shows"],
  [/what normalize would gain/, "what “Ignore” would gain"],
  [/Rename one with "as"/, "Rename one"],
  [/Give one of them an alias with "as"/, "Give one another short name"],
  [/ Add "as"\./, ""],
  [/^"as" is empty\. Give the column/, "Give each column"],
  [/Give it on, condition(, asof)? or fuzzy.*/, "Add a key, or one of the other ways to match."],
  [/^select is empty\..*/, "No column is chosen. Tick at least one."],
  [/^group_by needs select\..*/, "Choose a column to group by, or add a total."],
  [/^by goes with the mode replace_matching.*/, "Tick the columns whose values name the rows to replace."],
  [/asof picks one row\. Leave multiple out/, "“As of” picks one row. Set “Where several rows match” to use them all"],
  [
    /^A join's order_by says .*/,
    "“Best row” needs “Where several rows match” to take the first or the last, or to pair.",
  ],
  [/raise --[\w-]+(?: or --[\w-]+)?/, "ask whoever runs the server to raise its limit"],
  [/Use one that was made without --read-only/, "Use one that may write"],
];

/**
 * @param {string} message
 * @returns {{text: string, fixes: Fix[]}}
 */
export function inPageWords(message) {
  /** @type {Fix[]} */
  const fixes = [];
  /** @returns {string} */
  function reword(/** @type {string} */ text) {
    // After "pass", even a plain word such as `null` is an option.
    const [before, verb = "", after = ""] = text.split(/\b([Pp]ass)(?= )(.*)/s);
    /** @type {(text: string, bare: string) => string} */
    const name = (text, bare) =>
      text.replace(new RegExp(`\\b(?:${SETTING}|${OF_COLUMN}|(?<bare>${bare})\\b)`, "g"), (...found) => {
        const { option, value, ofColumn, bare } = found.at(-1);
        if (!option) return `“${labelOf(ofColumn ?? bare)}”`;
        const own = SPELLED.get(value) ?? value;
        fixes.push({ label: `${labelOf(option)}: ${wordsFor(option, own)}`, option, value: own });
        return `“${labelOf(option)}” to “${wordsFor(option, own)}”`;
      });
    const named = name(before, WITH_UNDERSCORE.join("|"));
    const [clause, ...rest] = after.split(/(?<=\.)(?= [A-Z])/);
    if (!verb) return named;
    return `${named}${verb === "Pass" ? "Set" : "set"}${name(clause, OPTIONS)}${rest.length ? reword(rest.join("")) : ""}`;
  }
  const plain = PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), message);
  const pieces = plain.split(QUOTED).map((piece, n) => (n % 2 ? piece : reword(piece)));
  return { text: pieces.join(""), fixes };
}
