// The scores of a fuzzy join: their histogram with a threshold to drag, and the pairs on either side of it.

import { asText } from "../core/json.js";
import { html } from "../core/view.js";
import { count } from "../core/words.js";

/** @param {{values: KeyValues}} props */
export const Key = ({ values }) => html`<code>${values.map(asText).join(", ")}</code>`;

/** @param {{title: string, pairs: ScoredPair[]}} props */
export const Pairs = ({ title, pairs }) => html`
  <section class="stack tight" aria-label=${title}>
    <h3>${title}</h3>
    ${!pairs.length && html`<p class="faint">There are none.</p>`}
    ${pairs.map(
      ({ left, right, score }) => html`
        <p><span class="faint">${Number(asText(score)).toFixed(2)}</span> <${Key} values=${left} /> ≈ <${Key} values=${right} /></p>`,
    )}
  </section>`;

/** @param {{report: FuzzyReport, threshold: number, change: (threshold: number) => void}} props */
export function Scores({ report, threshold, change }) {
  const { histogram, weakest, near_misses, ambiguous, ambiguous_rows } = report;
  const [most, step] = [Math.max(1, ...histogram), 1 / histogram.length];
  // The square root keeps a few doubtful rows visible beside many sure ones.
  const bars = histogram.map(
    (rows, n) => html`
      <span class=${(n + 0.5) * step >= threshold ? "matched" : "keyless"} style=${{ height: `${Math.sqrt(rows / most) * 100}%` }} />`,
  );
  /** @param {Event} event */
  const drag = (event) => change(/** @type {HTMLInputElement} */ (event.currentTarget).valueAsNumber);
  return html`
    <div class="stack tight">
      <p><strong>Threshold ${threshold.toFixed(2)}.</strong> Drag it into the valley between chance matches and true ones.</p>
      <div class="histogram">
        ${bars}
        <i style=${{ left: `${threshold * 100}%` }} />
        <input type="range" aria-label="Threshold" min="0" max="1" step="0.01" value=${threshold} onInput=${drag} />
      </div>
      <div class="row spread faint"><span>0, unlike</span><span>Rows by their best score</span><span>1, the same</span></div>
    </div>
    <div class="halves">
      <${Pairs} title="Near misses" pairs=${near_misses} />
      <${Pairs} title="Weakest matches" pairs=${weakest} />
      ${ambiguous_rows > 0 && html`<${Pairs} title=${`${count(ambiguous_rows, "row")} with two like candidates`} pairs=${ambiguous} />`}
    </div>`;
}
