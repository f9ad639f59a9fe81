// One join of the draft.

import { aliasesOf, inputsOf } from "../core/spec.js";
import { state } from "../core/store.js";
import { html, useEffect, useLoad } from "../core/view.js";
import { count, number } from "../core/words.js";
import { Select } from "../ui/controls.js";
import { KindPicker } from "../ui/kinds.js";
import { Key } from "../ui/scores.js";
import { changeDraft, changeInput, currentDraft, withInput } from "./draft.js";
import { bound, Extras } from "./extras.js";
import { Ignore, Keys, likelyKeys, newKey, Suggestions } from "./keys.js";
import { MATCHING } from "./matching.js";

const MULTIPLE = {
  all: "Use them all",
  first: "Use the first, as a lookup does",
  last: "Use the last",
  pair: "Pair them off, one to one",
};

/** @param {{found: import("./analysis.js").Multiplication}} props */
export function Multiplies({ found: { position, report } }) {
  const join = currentDraft().spec.joins[position];
  if (!report)
    return html`<p class="notice warning">The rows of this join could not be counted in ten seconds, so there may be very many.</p>`;
  const {
    output_rows,
    left,
    right,
    largest_keys: [largest],
  } = report;
  const cause =
    largest &&
    html` The key <${Key} values=${largest.key} /> is in ${count(largest.left_rows, "row")} on the left and ${number(largest.right_rows)} on the right.`;
  return html`
    <div class="notice warning row">
      <p><strong>This join would give ${count(output_rows, "row")},</strong> from ${number(left.rows)} and ${number(right.rows)}.${cause}</p>
      ${join?.type !== "cross" && html`<button onClick=${() => changeInput(position + 1, { multiple: "first" })}>Use only the first match</button>`}
    </div>`;
}

/**
 * @param {object} props
 * @param {number} props.position
 * @param {Sides} props.sides
 * @param {boolean} props.areSidesCurrent
 * @param {Spec | null} props.body the job, where it has no fault up to this join
 */
export function Join({ position, sides, areSidesCurrent, body }) {
  const { spec } = currentDraft();
  const inputs = inputsOf(spec).slice(0, position + 2);
  const join = inputs[position + 1];
  /** @type {Change} */
  const change = (changes) => changeInput(position + 1, changes);
  const likely = useLoad(
    () => likelyKeys(inputs, aliasesOf(inputs), sides.left.columns),
    [inputs.map(({ dataset, union }) => dataset ?? union), sides.left.columns, state.revision],
  );
  const canSuggest = !join.on && areSidesCurrent && likely.isCurrent;
  useEffect(() => {
    // An edit since the render may have chosen another dataset, which these keys do not fit.
    if (!canSuggest || spec !== currentDraft().spec) return;
    const { left, right } = likely.value?.[0] ?? newKey(sides);
    changeDraft({ spec: withInput(position + 1, { on: [{ left, right }] }) });
  }, [canSuggest, spec]);

  const field = bound(join, change);
  const kinds = html`<${KindPicker} sides=${sides} ...${field("type")} />`;
  if (!join.on) return html`<p class="faint" role="status">Looking for a key…</p>`;
  const isCross = join.type === "cross";
  const hasOtherWay = join.fuzzy || join.asof || join.condition;
  return html`
    <fieldset hidden=${isCross}>
      <legend>Rows match where these are equal</legend>
      <div class="stack tight">
        <${Keys} keys=${join.on} sides=${sides} least=${hasOtherWay ? 0 : 1} change=${field("on").change} />
        ${likely.value && html`<${Suggestions} likely=${likely.value} choose=${(/** @type {Spec} */ key) => change({ on: [key] })} />`}
        <${Ignore} rule=${join} change=${change} />
      </div>
    </fieldset>
    ${kinds}
    ${
      !isCross &&
      html`
      <div class="row" hidden=${join.asof && !join.multiple}>
        <${Select} label=${`Where several rows of ${sides.right.name} match`} options=${Object.entries(MULTIPLE)} ...${field("multiple", "all")} />
      </div>
      <${Extras} label="More ways to match" extras=${MATCHING} target=${join} change=${change} sides=${sides} body=${body} position=${position} />`
    }`;
}
