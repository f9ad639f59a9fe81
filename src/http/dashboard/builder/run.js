// Runs the draft, copies it, or edits it as JSON.

import { call, submitAndShow } from "../core/api.js";
import { parse, stringify } from "../core/json.js";
import { without } from "../core/spec.js";
import { state } from "../core/store.js";
import { html, useId, useState } from "../core/view.js";
import { CopyAsCurl, jobCommands } from "../ui/curl.js";
import { Action } from "../ui/notices.js";
import { multiplications } from "./analysis.js";
import { takeBody } from "./draft.js";
import { Multiplies } from "./join.js";

/** @typedef {import("./analysis.js").Multiplication} Multiplication */

/** @param {{body: Spec, stem: string, isReady: boolean, counted?: Multiplication[], children: unknown}} props */
export function Run({ body, stem, isReady, counted, children }) {
  const [held, setHeld] = useState(/** @type {{text: string, found: Multiplication} | undefined} */ (undefined));
  const job = { ...body, report: body.joins.length > 0 || undefined };
  const text = stringify(body);
  const countedAt = state.revision;
  async function run() {
    // It runs again after a doubt is settled, when other rows may match.
    const counts = counted && countedAt === state.revision ? counted : await multiplications(body);
    const found = counts.find(({ isExplosive }) => isExplosive);
    if (found) setHeld({ text, found });
    else await submitAndShow(job);
  }
  const words = body.joins.length ? "Run the join" : "Run";
  return html`
    ${held?.text === text && html`<div role="alert"><${Multiplies} found=${held.found} /></div>`}
    <div class="row">
      <${Action} key=${text} class="primary" disabled=${!isReady || state.isReadOnly} run=${run}>${words}<//>
      ${held?.text === text && html`<${Action} run=${() => submitAndShow(job)}>Run it anyway<//>`}
      ${children}
      <${CopyAsCurl} commands=${jobCommands(job, stem)} />
    </div>
    ${state.isReadOnly && html`<p class="faint">This key is read-only, so it cannot run a job.</p>`}`;
}

/** @param {{body: Spec}} props */
export function AsJson({ body }) {
  const [typed, setTyped] = useState(/** @type {string | undefined} */ (undefined));
  const id = useId();
  async function apply() {
    const edited = parse(typed ?? "");
    await call("POST", "/v1/plans", edited);
    // The controls can show any body that the server takes, and SQL as an inner query.
    const { sql, inputs } = edited;
    takeBody(sql ? { ...without(edited, ["sql", "inputs"]), from: { query: { sql, inputs } } } : edited);
  }
  /** @param {Event} event */
  const type = (event) => setTyped(/** @type {HTMLTextAreaElement} */ (event.currentTarget).value);
  return html`
    <details>
      <summary class="faint">Edit as JSON</summary>
      <div class="stack tight">
        <label for=${id} class="faint">The job, with every option that the API has</label>
        <textarea id=${id} rows="14" spellcheck=${false} value=${typed ?? stringify(body, 2)} onInput=${type} />
        <div class="row"><${Action} disabled=${typed === undefined} run=${apply}>Use this JSON<//></div>
      </div>
    </details>`;
}
