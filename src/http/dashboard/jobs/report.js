// The match report as a picture, with the way from each finding to what can be done about it.

import { call, submitAndShow } from "../core/api.js";
import { again, DEFAULT_THRESHOLD, inputsOf } from "../core/spec.js";
import { state } from "../core/store.js";
import { html, useLoad, useState } from "../core/view.js";
import { count, IGNORED, listed, number } from "../core/words.js";
import { Table } from "../ui/controls.js";
import { download, formatsFor, stemOf } from "../ui/download.js";
import { Action, Loading } from "../ui/notices.js";
import { Key, Pairs, Scores } from "../ui/scores.js";
import { tablesOf } from "./parts.js";

/** @typedef {{job: Job, position: number, report: JoinReport, names: Record<Side, string>, format: string}} JoinProps */

const SHOWN_KEYS = 5;
const SHOWN_SUGGESTIONS = 3;
const USUAL_ROW_BYTES = 100;

/** @param {{parts: [style: string, size: number][], isThin?: boolean}} props */
const Bar = ({ parts, isThin }) => html`
  <div class=${isThin ? "bar thin" : "bar"} aria-hidden="true">
    ${parts.map(([style, size]) => size > 0 && html`<span class=${style} style=${{ flexGrow: size }} />`)}
  </div>`;

/** @param {JoinProps & {side: Side}} props */
function SidePicture({ job, position, report, names, format: wanted, side }) {
  const { rows, matched_rows, unmatched_rows, null_key_rows, unmatched_sample } = report[side];
  const keyless = Math.min(null_key_rows, unmatched_rows);
  /** @type {[string, number, string][]} */
  const parts = [
    ["matched", matched_rows, "matched"],
    ["unmatched", unmatched_rows - keyless, "unmatched"],
    ["keyless", keyless, "without a key"],
  ];
  const formats = formatsFor(unmatched_rows).map(([format]) => format);
  const format = formats.includes(wanted) ? wanted : formats[0];
  const query = `join=${position}&side=${side}&format=${format}&name=${stemOf(names[side], "unmatched")}`;
  const save = () => download(`/v1/jobs/${job.id}/links?${query}`, unmatched_rows * USUAL_ROW_BYTES);
  return html`
    <div class="stack tight">
      <h3>${names[side]}</h3>
      <p>
        <span class="share">${rows ? `${Math.floor((matched_rows / rows) * 1000) / 10}%` : "No rows"}</span>
        <span class="faint"> of ${count(rows, "row")} matched</span>
      </p>
      <${Bar} parts=${parts} />
      <div class="row">${parts.map(([style, rows, words]) => rows > 0 && html`<span class=${`legend ${style}`}>${number(rows)} ${words}</span>`)}</div>
      ${
        unmatched_sample.length > 0 &&
        html`
        <div class="row">
          <span class="faint">Such as</span>${unmatched_sample.slice(0, SHOWN_KEYS).map((key) => html`<${Key} values=${key} />`)}
        </div>`
      }
      ${
        unmatched_rows > 0 &&
        job.result?.inputs_kept &&
        html`
        <div class="row"><${Action} run=${save}>Download the unmatched rows of ${names[side]}<//></div>`
      }
    </div>`;
}

/** @param {JoinProps & {changes: Spec, children: unknown}} props */
function Rerun({ job, position, changes, children }) {
  if (job.spec.sql) return null;
  const spec = again(job);
  const run = () =>
    submitAndShow({ ...spec, joins: spec.joins.with(position, { ...spec.joins[position], ...changes }) });
  return !state.isReadOnly && html`<${Action} class="primary" run=${run}>${children}<//>`;
}

/** @param {JoinProps & {suggestion: Suggestion}} props */
function Suggested({ suggestion: { normalize, rows_gained, keys_merged, example }, ...props }) {
  const risk = keys_merged ? `It would also merge ${count(keys_merged, "key")} with others.` : "It merges no keys.";
  return html`
    <div class="notice hint row spread">
      <div>
        <p><strong>Ignoring ${listed(normalize.map((step) => IGNORED[step]))} would match ${count(rows_gained, "more row")}.</strong></p>
        <p><${Key} values=${example.left} /> would meet <${Key} values=${example.right} />. ${risk}</p>
      </div>
      <${Rerun} ...${props} changes=${{ normalize }}>Rerun with this<//>
    </div>`;
}

/** @param {JoinProps} props */
function LargestKeys({ report: { largest_keys }, names }) {
  /** @param {KeyCount} key */
  const pairs = (key) => key.left_rows * key.right_rows;
  const heads = html`
    <th>Largest keys</th><th class="number">Rows in ${names.left}</th><th class="number">Rows in ${names.right}</th><th>Pairs</th>`;
  const rows = largest_keys.slice(0, SHOWN_KEYS).map(
    (key) => html`
      <tr>
        <td><${Key} values=${key.key} /></td>
        <td class="number">${number(key.left_rows)}</td>
        <td class="number">${number(key.right_rows)}</td>
        <td><${Bar} isThin parts=${[
          ["hint", pairs(key)],
          ["", pairs(largest_keys[0]) - pairs(key)],
        ]} /></td>
      </tr>`,
  );
  return html`<${Table} label="Largest keys" heads=${heads}>${rows}<//>`;
}

/** @param {JoinProps} props */
function Threshold(props) {
  const join = inputsOf(props.job.spec)[props.position + 1];
  /** @type {Spec[]} */
  const rules = [join, ...(join.otherwise ?? [])];
  const used = rules.find((rule) => rule.fuzzy)?.fuzzy.threshold ?? DEFAULT_THRESHOLD;
  const [threshold, setThreshold] = useState(used);
  const [{ fuzzy }, ...otherwise] = rules.map((rule) => ({
    ...rule,
    fuzzy: rule.fuzzy && { ...rule.fuzzy, threshold },
  }));
  return html`
    <${Scores} report=${props.report.fuzzy} threshold=${threshold} change=${setThreshold} />
    ${
      threshold !== used &&
      html`
      <div class="row"><${Rerun} ...${props} changes=${{ fuzzy, otherwise: join.otherwise && otherwise }}>Rerun with this threshold<//></div>`
    }`;
}

/** @param {NonNullable<JoinReport["changes"]>} changes */
function differences({ rows, columns }) {
  const differing = Object.entries(columns).filter(([, rows]) => rows > 0);
  const where = differing.map(([name, rows]) => `${name} in ${number(rows)}`).join(", ");
  return rows ? `Something differs in ${count(rows, "matched row")}: ${where}.` : "No matched row differs.";
}

/** @param {JoinProps} props */
function JoinCard(props) {
  const { relationship, output_rows, suggestions, largest_keys, rules, changes, fuzzy, nearest } = props.report;
  return html`
    <section class="card">
      <div class="row spread">
        <h2>Match report</h2>
        <span class="faint">${relationship.replaceAll("_", " ")} · ${count(output_rows, "row")} out</span>
      </div>
      <div class="halves"><${SidePicture} ...${props} side="left" /><${SidePicture} ...${props} side="right" /></div>
      ${rules && html`<p>${rules.map(({ matched_rows }, n) => `Rule ${n + 1} matched ${count(matched_rows, "row")}.`).join(" ")}</p>`}
      ${changes && html`<p>${differences(changes)}</p>`}
      ${suggestions.slice(0, SHOWN_SUGGESTIONS).map((suggestion) => html`<${Suggested} ...${props} suggestion=${suggestion} />`)}
      ${fuzzy && html`<${Threshold} ...${props} />`}
      ${!suggestions.length && Boolean(nearest?.length) && html`<${Pairs} title="Close keys, which “Similar text” would match" pairs=${nearest} />`}
      ${relationship !== "one_to_one" && largest_keys.length > 0 && html`<${LargestKeys} ...${props} />`}
    </section>`;
}

/** @param {{job: Job, format: string}} props */
export function Report({ job, format }) {
  const loaded = useLoad(() => call("GET", `/v1/jobs/${job.id}/report`), [job.id]);
  const tables = tablesOf(job);
  /** @param {{joins: JoinReport[]}} report */
  const show = ({ joins }) =>
    joins.map((report, position) => {
      const names = job.spec.sql
        ? { left: `the left side of join ${position + 1}`, right: `the right side of join ${position + 1}` }
        : { left: tables.slice(0, position + 1).join(" + "), right: tables[position + 1] };
      return html`<${JoinCard} job=${job} position=${position} report=${report} names=${names} format=${format} />`;
    });
  return html`<${Loading} from=${loaded}>${show}<//>`;
}
