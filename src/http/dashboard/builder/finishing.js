// What is done to the joined rows: filters, totals, order, and where the result goes.

import { termOf } from "../core/spec.js";
import { html } from "../core/view.js";
import { Amount, Check, Checks, plainly, Quiet, Rows, Select, Text } from "../ui/controls.js";
import { FORMATS } from "../ui/download.js";
import { TOTALS_BY_GROUP } from "./columns.js";
import { filter } from "./conditions.js";
import { bound, ColumnSelect, firstOf, within } from "./extras.js";
import { Direction } from "./matching.js";

const MODES = { create: "Refuse, if it exists", replace: "Replace it", append: "Append to it" };

/** @param {Column[]} columns */
const namesOf = (columns) => plainly(columns.map(({ name }) => name));

/** @param {EditorProps} props */
function Sorting({ target, change, output }) {
  /** @type {(item: string | Spec, replace: (item: Spec) => void) => unknown} */
  function row(item, replace) {
    const [column, desc] = [termOf(item), typeof item !== "string" && Boolean(item.desc)];
    return html`
      <${ColumnSelect} label="Sort by" columns=${output} value=${column} change=${(/** @type {string} */ column) => replace({ column, desc })} />
      <${Direction} isDescending=${desc} change=${(/** @type {boolean} */ desc) => replace({ column, desc })} />`;
  }
  const { value: items, change: changeItems } = bound(target, change)("order_by");
  return html`
    <${Rows} items=${items} noun="sorting" least=${1} row=${row} change=${changeItems} />
    <div class="row"><${Quiet} click=${() => changeItems([...items, firstOf(output).name])}>Then sort by<//></div>`;
}

/** @param {EditorProps} props */
function Thinning({ target, change, output }) {
  const field = bound(target, change);
  return html`
    <${Check} ...${field("distinct")}>Drop rows that repeat an earlier one<//>
    <${Checks} label="Keep only the first row for each:" options=${namesOf(output)} ...${field("distinct_on")} />
    <div class="row"><${Amount} label="At most so many rows" step="1" ...${field("limit")} /></div>`;
}

/** @param {EditorProps} props */
function Saving(props) {
  const field = within(props, "save_as");
  const { name, mode = "create" } = props.target.save_as;
  const modes = { ...MODES, replace_matching: "Replace its matching rows" };
  /** @param {string} mode */
  const setMode = (mode) => props.change({ save_as: { name, mode } });
  const adds = mode === "append" || mode === "replace_matching";
  return html`
    <div class="row fields">
      <${Text} label="Name of the dataset" ...${field("name")} />
      <${Select} label="Where that exists" options=${Object.entries(modes)} value=${mode} change=${setMode} />
      ${
        adds &&
        html`<${Select} label="Other columns" options=${[
          ["fail", "Refuse them"],
          ["allow", "Allow them"],
        ]} ...${field("new_columns", "fail")} />`
      }
    </div>
    ${mode === "replace_matching" && html`<${Checks} label="Rows match by:" options=${namesOf(props.output)} ...${field("by")} />`}`;
}

/** @type {(connection: Connection) => Spec} */
const placeIn = ({ name, kind }) => ({
  connection: name,
  ...(kind === "postgres" ? { table: "joined" } : { path: "joined/" }),
});

/** @param {EditorProps} props */
function Sending(props) {
  /** @type {Connection[]} */
  const connections = props.connections;
  const field = within(props, "send_to");
  const isTable = props.target.send_to.table !== undefined;
  const modes = isTable ? { ...MODES, replace: "Replace its rows", recreate: "Drop it, and make it anew" } : MODES;
  /** @param {string} chosen */
  const choose = (chosen) =>
    props.change({ send_to: connections.filter(({ name }) => name === chosen).map(placeIn)[0] });
  return html`
    <div class="row fields">
      <${Select} label="Connection" options=${plainly(connections.map(({ name }) => name))} value=${field("connection").value} change=${choose} />
      <${Text} label=${isTable ? "Table" : "File, or folder ending in /"} ...${field(isTable ? "table" : "path")} />
      <${Select} label="Where that exists" options=${Object.entries(modes)} ...${field("mode", "create")} />
    </div>`;
}

/** @param {EditorProps} props */
function File(props) {
  const field = within(props, "output");
  const { partition_by } = props.target.output;
  /** @param {string} format */
  const setFormat = (format) => props.change({ output: { format, partition_by } });
  return html`
    <div class="row"><${Select} label="Format of the file" options=${[...FORMATS, ["none", "No file"]]} value=${field("format", "csv").value} change=${setFormat} /></div>
    <${Checks} label="A folder for each:" options=${namesOf(props.output)} ...${field("partition_by")} />`;
}

/** @type {Extra[]} */
export const SHAPING = [filter("Filter the joined rows", "where", "columns"), TOTALS_BY_GROUP];

/** @type {Extra[]} */
export const FINISHING = [
  filter("Filter the output", "having", "output"),
  {
    title: "Sort",
    fields: ["order_by"],
    start: ({ output }) => ({ order_by: [firstOf(output).name] }),
    Editor: Sorting,
  },
  {
    title: "Fewer rows",
    fields: ["distinct", "distinct_on", "limit"],
    start: () => ({ distinct_on: [] }),
    Editor: Thinning,
  },
  {
    title: "Save as a dataset",
    fields: ["save_as"],
    start: ({ stem }) => ({ save_as: { name: stem } }),
    Editor: Saving,
  },
  {
    title: "Send to a connection",
    fields: ["send_to"],
    start: ({ connections }) => ({ send_to: placeIn(connections[0]) }),
    Editor: Sending,
  },
  { title: "The job's own file", fields: ["output"], start: () => ({ output: { format: "parquet" } }), Editor: File },
];
