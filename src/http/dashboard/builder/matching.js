// The ways to match beyond equal keys, and a join's checks and new columns.

import { asText } from "../core/json.js";
import { html } from "../core/view.js";
import { Amount, Check, Quiet, Rows, Select, Text } from "../ui/controls.js";
import { Conditions, newWindow } from "./conditions.js";
import { bound, Extras, firstOf, within } from "./extras.js";
import { FUZZY } from "./fuzzy.js";
import { Ignore, Keys, newKey, Term } from "./keys.js";
import { isMoment, isNumber } from "./sql.js";

/** @type {(keys: Spec[] | undefined, pair: Spec) => Spec[]} */
const withoutKey = (keys = [], { left, right }) => keys.filter((key) => key.left !== left || key.right !== right);

/** @param {EditorProps} props */
function Asof(props) {
  const { left, right } = props.sides;
  const field = within(props, "asof");
  const directions = {
    backward: "The latest at or before it",
    forward: "The first at or after it",
    nearest: "The nearest",
  };
  const tolerance = field("tolerance", "");
  /** @param {string} text */
  const setTolerance = (text) => tolerance.change(String(Number(text)) === text ? Number(text) : text);
  return html`
    <div class="row fields">
      <${Term} label=${`For each, in ${left.name}`} columns=${left.columns} ...${field("left")} />
      <${Select} label="Take" options=${Object.entries(directions)} ...${field("direction", "backward")} />
      <${Term} label=${`Going by, in ${right.name}`} columns=${right.columns} ...${field("right")} />
      <${Text} label="At most this far" class="short" placeholder="5, or 10m, 3d" value=${asText(tolerance.value)} change=${setTolerance} />
    </div>`;
}

/** @param {EditorProps} props */
function BestRow({ target, change, sides: { right } }) {
  /** @type {(item: string | Spec, replace: (item: Spec) => void) => unknown} */
  function row(item, replace) {
    const { column, expr, desc = false } = typeof item === "string" ? /** @type {Spec} */ ({ column: item }) : item;
    /** @param {string | Spec} term */
    const choose = (term) => replace({ ...(typeof term === "string" ? { column: term } : term), desc });
    return html`
      <${Term} label="Rank the matches by" columns=${right.columns} value=${column ?? { expr }} change=${choose} />
      <${Direction} isDescending=${desc} change=${(/** @type {boolean} */ desc) => replace({ column, expr, desc })} />`;
  }
  const { value: items, change: changeItems } = bound(target, change)("order_by");
  return html`
    <${Rows} items=${items} noun="ranking" least=${1} row=${row} change=${changeItems} />
    <div class="row"><${Quiet} click=${() => changeItems([...items, firstOf(right.columns).name])}>Break ties<//></div>`;
}

/** @param {{isDescending: boolean, change: (isDescending: boolean) => void}} props */
export const Direction = ({ isDescending, change }) => html`
  <${Select} label="Order" value=${isDescending ? "desc" : "asc"} change=${(/** @type {string} */ order) => change(order === "desc")}
    options=${[
      ["asc", "Lowest or earliest first"],
      ["desc", "Highest or latest first"],
    ]} />`;

/** @type {Extra} */
const CONDITION = {
  title: "Window on dates or amounts",
  fields: ["condition"],
  start({ target, sides }) {
    const window = newWindow(sides);
    return { condition: [window], on: withoutKey(target.on, window) };
  },
  Editor: ({ target, change, sides }) =>
    html`<${Conditions} parts=${target.condition} sides=${sides} change=${bound(target, change)("condition").change} />`,
};

/** @param {EditorProps} props */
function Fallbacks({ target, change, ...rest }) {
  /** @type {Spec[]} */
  const rules = target.otherwise ?? [];
  /** @type {(rule: Spec, position: number) => unknown} */
  function show(rule, position) {
    /** @type {Change} */
    const changeRule = (changes) => change({ otherwise: rules.with(position, { ...rule, ...changes }) });
    return html`
      <section class="extra stack tight" aria-label=${`Rule ${position + 2}`}>
        <div class="row spread">
          <h3>Rule ${position + 2}</h3>
          <${Quiet} click=${() => change({ otherwise: rules.toSpliced(position, 1) })}>Remove this rule<//>
        </div>
        <${Keys} keys=${rule.on} sides=${rest.sides} change=${bound(rule, changeRule)("on").change} />
        <${Ignore} rule=${rule} change=${changeRule} />
        <${Extras} ...${rest} label="More ways for this rule" extras=${[FUZZY, CONDITION]} target=${rule} change=${changeRule} isFallback />
      </section>`;
  }
  return html`
    <p class="faint">Each is tried in turn, for the rows that have no match yet.</p>
    ${rules.map(show)}
    <div class="row fields">
      <${Text} label="New column with the rule's number" placeholder="None" ...${bound(target, change)("rule", "")} />
      <${Quiet} click=${() => change({ otherwise: [...rules, { on: [newKey(rest.sides)] }] })}>Add a rule<//>
    </div>`;
}

/** @param {EditorProps} props */
function Guards({ target, change, sides }) {
  const expectations = {
    "": "Keys may repeat",
    many_to_one: `No key repeats in ${sides.right.name}`,
    one_to_many: `No key repeats in ${sides.left.name}`,
    one_to_one: "No key repeats in either",
  };
  const shares = ["left", "right"].map((side) => {
    /** @param {number | undefined} percent */
    function set(percent) {
      const both = { ...target.min_match, [side]: percent && percent / 100 };
      change({ min_match: both.left || both.right ? both : undefined });
    }
    const share = target.min_match?.[side];
    return html`
      <${Amount} label=${`Least % of ${sides[side].name} matched`} max="100" value=${share && Number((share * 100).toPrecision(12))} change=${set} />`;
  });
  return html`
    <p class="faint">The job fails, and saves nothing, where one of these does not hold.</p>
    <div class="row fields">
      <${Select} label="Keys" options=${Object.entries(expectations)} value=${target.expect ?? ""} change=${bound(target, change)("expect").change} />
      ${shares}
    </div>`;
}

/** @param {EditorProps} props */
function Marks({ target, change, sides }) {
  const overlaps = {
    keep_both: "Keep both",
    prefer_left: `One column, ${sides.left.name} first`,
    prefer_right: `One column, ${sides.right.name} first`,
  };
  const field = bound(target, change);
  return html`
    <div class="row fields">
      <${Text} label="New column with each row's side" placeholder="None" ...${field("indicator")} />
      <${Select} label="Columns that both have" options=${Object.entries(overlaps)} ...${field("overlap", "keep_both")} />
      <${Check} ...${field("nulls_match", false)}>Empty keys match each other<//>
    </div>`;
}

/** @type {Extra[]} */
export const MATCHING = [
  FUZZY,
  {
    title: "As of a date",
    fields: ["asof"],
    start({ target, sides }) {
      const hasMoment = sides.left.columns.some((/** @type {Column} */ { type }) => isMoment(type));
      const asof = newKey(sides, hasMoment ? isMoment : isNumber);
      const type = target.type === "inner" ? "inner" : "left";
      return { asof, type, on: withoutKey(target.on, asof), multiple: undefined, order_by: undefined };
    },
    Editor: Asof,
  },
  CONDITION,
  {
    title: "Best row",
    fields: ["order_by"],
    start: ({ target, sides }) => ({
      multiple: target.multiple === "pair" ? "pair" : "first",
      order_by: [{ column: firstOf(sides.right.columns, isMoment, isNumber).name, desc: true }],
    }),
    Editor: BestRow,
  },
  {
    title: "Fallback rules",
    fields: ["otherwise", "rule"],
    start: ({ sides }) => ({ otherwise: [{ on: [newKey(sides)] }], rule: "rule" }),
    Editor: Fallbacks,
  },
  {
    title: "Compare two versions",
    fields: ["changes"],
    start: ({ target }) => ({ changes: "changes", type: "full", indicator: target.indicator || "found_in" }),
    Editor: ({ target, change }) =>
      html`<div class="row"><${Text} label="New column that lists what differs" ...${bound(target, change)("changes")} /></div>`,
  },
  { title: "Checks", fields: ["expect", "min_match"], start: () => ({ expect: "many_to_one" }), Editor: Guards },
  {
    title: "Sides, shared columns and empty keys",
    fields: ["indicator", "overlap", "nulls_match"],
    start: () => ({ indicator: "" }),
    Editor: Marks,
  },
];
