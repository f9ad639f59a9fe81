// One input of the job: its dataset, and what is done to it before the join.

import { referenceOf } from "../core/api.js";
import { html, useState } from "../core/view.js";
import { titleOf } from "../core/words.js";
import { Check, Checks, plainly, Quiet, Select, Text } from "../ui/controls.js";
import { filter } from "./conditions.js";
import { changeInput, chooseDataset } from "./draft.js";
import { bound, ColumnSelect, Extras, firstOf, within } from "./extras.js";

const OTHER_SOURCE = "";
const OFFERED_DATASETS = 24;

/** @param {EditorProps} props */
function Stack({ target, change, datasets }) {
  const [search, setSearch] = useState("");
  /** @type {string[]} */
  const names = datasets.map(referenceOf).sort();
  const found = names.filter((name) => name.toLowerCase().includes(search.toLowerCase()));
  const offered = [...new Set([...found.slice(0, OFFERED_DATASETS), ...target.union])].sort();
  const pattern = `*${search}*`;
  const field = bound(target, change);
  return html`
    <p class="faint">Rows follow each other in the order in which you tick. Columns meet by name.</p>
    <div class="row fields">
      <${Text} label="Find datasets" type="search" value=${search} change=${setSearch} />
      ${search && html`<${Quiet} click=${() => change({ union: [pattern] })}>Stack all whose names have “${search}”<//>`}
    </div>
    <${Checks} label="Stack:" options=${plainly(offered)} ...${field("union")} />
    <${Check} value=${target.new_columns === "allow"}
      change=${(/** @type {boolean} */ isOn) => change({ new_columns: isOn ? "allow" : undefined })}>
      Allow columns that only some have
    <//>
    <div class="row"><${Text} label="New column with each row's dataset" placeholder="None" ...${field("source_column", "")} /></div>`;
}

/** @param {EditorProps} props */
function Unnest(props) {
  const field = within(props, "unnest");
  return html`
    <div class="row fields">
      <${ColumnSelect} label="Column to split" columns=${props.columns} ...${field("column")} />
      <${Text} label="Cut text at" class="short" placeholder="It is a list" ...${field("split")} />
      <${Text} label="New column with each piece" ...${field("as")} />
    </div>`;
}

/** @type {Extra[]} */
const EXTRAS = [
  filter("Filter its rows", "where", "columns"),
  {
    title: "Stack it with other datasets",
    fields: ["union", "source_column", "new_columns"],
    start: ({ target }) => ({ union: [target.dataset], dataset: undefined }),
    end: ({ target, datasets }) => ({
      dataset: target.union.find((/** @type {string} */ name) => !name.includes("*")) ?? referenceOf(datasets[0]),
    }),
    Editor: Stack,
  },
  {
    title: "Split a column into rows",
    fields: ["unnest"],
    start({ columns }) {
      const { name, type } = firstOf(
        columns,
        (type) => type === "list",
        (type) => type === "text",
      );
      return { unnest: { column: name, as: `${name}_piece`, split: type === "list" ? undefined : "," } };
    },
    Editor: Unnest,
  },
  {
    title: "Short name for formulas",
    fields: ["as"],
    start: ({ alias }) => ({ as: alias }),
    Editor: ({ target, change }) =>
      html`<div class="row"><${Text} label="Short name" ...${bound(target, change)("as")} /></div>`,
  },
];

/** @param {Spec} input */
function sourceWords({ union, query, rows, connection, table, path }) {
  if (connection) return `${table ?? path} from ${connection}`;
  return union ? "A stack of datasets" : query ? "The rows of an inner query" : rows ? "Rows typed into the job" : "";
}

/** @param {{label: string, position: number, input: Spec, alias: string, columns: Column[], datasets: Dataset[]}} props */
export function Input({ label, position, input, alias, columns, datasets }) {
  /** @param {string} reference */
  const find = (reference) => datasets.find(({ id, name }) => reference === id || reference === name);
  const chosen = find(input.dataset);
  /** @param {Dataset} dataset */
  const option = (dataset) => [
    referenceOf(dataset),
    dataset.title && titleOf(dataset) !== dataset.name ? `${dataset.title} (${dataset.name})` : referenceOf(dataset),
  ];
  const options = datasets.map(option).sort(([, a], [, b]) => a.localeCompare(b));
  /** @param {string} reference */
  function choose(reference) {
    const dataset = find(reference);
    if (dataset) chooseDataset(position, dataset, columns);
  }
  const extras = EXTRAS.filter(({ fields }) => !fields.includes("union") || input.dataset || input.union);
  return html`
    <div class="stack tight" role="group" aria-label=${`Input ${position + 1}`}>
      <div class="row">
        <${Select} label=${label} value=${chosen ? referenceOf(chosen) : (input.dataset ?? OTHER_SOURCE)} change=${choose}
          options=${input.dataset ? options : [[OTHER_SOURCE, sourceWords(input)], ...options]} />
      </div>
      <${Extras} label="Filter, stack or split it" extras=${extras} target=${input} alias=${alias} columns=${columns}
        datasets=${datasets} change=${(/** @type {Spec} */ changes) => changeInput(position, changes)} />
    </div>`;
}
