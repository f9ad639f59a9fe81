// The controls with which a misread file is put right.

import { html } from "../core/view.js";
import { typeOf } from "../core/words.js";
import { Choice, plainly, Select, Text } from "../ui/controls.js";
import { hasTypes, labelOf, NULL_SEPARATOR, READ_OPTIONS, TYPES, withOption } from "../ui/read-options.js";

/** @typedef {{values: ReadValues, change: (values: ReadValues) => void}} Values */

/** @type {Record<string, string>} */
const EXAMPLES = { null: `NA${NULL_SEPARATOR}-`, columns: "id,name", records: "/data" };

/** @param {string} name a file's */
export const likelyFormat = (name) =>
  name.toLowerCase().match(/\.(?:nd)?(xlsx|xls|ods|json|parquet|avro|arrow)l?(?:\.\w+)?$/)?.[1] ?? "csv";

/** @param {Values & {name: string, sheets?: string[]}} props */
function Control({ name, values, change, sheets }) {
  const { values: usual, unset = "Automatic", isOpen } = READ_OPTIONS[name.split(".")[0]];
  const props = {
    label: labelOf(name),
    value: values[name] ?? "",
    change: (/** @type {string} */ value) => change(withOption(values, name, value)),
  };
  if (name === "sheet" && sheets) return html`<${Select} ...${props} options=${plainly(sheets)} />`;
  if (!usual) return html`<${Text} ...${props} class="short" placeholder=${EXAMPLES[name]} />`;
  const isListed = props.value === "" || props.value in usual;
  return html`<${isOpen || !isListed ? Choice : Select} ...${props} options=${[["", unset], ...Object.entries(usual)]} />`;
}

/** @param {Values & {columns: Column[]}} props */
function ColumnControls({ columns, values, change }) {
  const types = columns.map((column) => {
    const option = `type.${column.name}`;
    return html`
      <${Select} label=${labelOf(option)} value=${values[option] ?? ""}
        options=${[["", `Automatic (${typeOf(column)})`], ...Object.entries(TYPES)]}
        change=${(/** @type {string} */ value) => change(withOption(values, option, value))} />`;
  });
  // A mark or a pattern matters for a column that has one, or that is declared a number or a date.
  const spellings = columns.flatMap(({ name }) => {
    const type = values[`type.${name}`] ?? "";
    const wanted = { decimal: /integer|decimal|float/.test(type), date_format: /date|time/.test(type) };
    const options = Object.entries(wanted).filter(([option, is]) => is || values[`${option}.${name}`]);
    return options.map(
      ([option]) => html`<${Control} name=${`${option}.${name}`} values=${values} change=${change} />`,
    );
  });
  return html`<div class="row fields">${types}${spellings}</div>`;
}

/** @param {Values & {format: string, columns?: Column[], sheets?: string[]}} props */
export function ReadControls({ format: detected, columns = [], sheets, values, change }) {
  const format = values.format ?? detected;
  const options = Object.entries(READ_OPTIONS).filter(
    ([name, { formats }]) => formats.includes(format) || values[name],
  );
  const [usual, rare] = [false, true].map((wanted) =>
    options.filter(([, { isRare = false }]) => isRare === wanted).map(([name]) => name),
  );
  /** @param {string} name */
  const control = (name) =>
    html`<${Control} key=${name} name=${name} sheets=${sheets} values=${values} change=${change} />`;
  const named = Object.keys(values).flatMap((name) => name.match(/^\w+\.(.*)$/s)?.[1] ?? []);
  const unknown = [...new Set(named)].filter((name) => !columns.some((column) => column.name === name));
  const all = [...columns, ...unknown.map((name) => ({ name, type: "not read yet" }))];
  return html`
    <div class="row fields">${usual.map(control)}</div>
    ${hasTypes(format) && all.length > 0 && html`<${ColumnControls} columns=${all} values=${values} change=${change} />`}
    <details open=${rare.some((name) => name !== "format" && values[name]) || undefined}>
      <summary class="faint">Rarer options</summary>
      <div class="row fields">${rare.map(control)}</div>
    </details>`;
}
