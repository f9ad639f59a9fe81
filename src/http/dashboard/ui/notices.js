// Failures and warnings, and the components that wait for work and show how it failed.

import { Problem } from "../core/api.js";
import { state } from "../core/store.js";
import { html, useState } from "../core/view.js";
import { Refusal } from "./doubts.js";
import { inPageWords } from "./messages.js";

/** @typedef {(fix: import("./messages.js").Fix) => void} Apply */

/** @param {{message: string, tone: string, apply?: Apply}} props */
function Notice({ message, tone, apply }) {
  const { text, fixes } = inPageWords(message);
  return html`
    <div class=${`notice row ${tone}`} role=${tone === "failed" ? "alert" : undefined}>
      <p>${text}</p>
      ${apply && fixes.map((fix) => html`<button type="button" onClick=${() => apply(fix)}>${fix.label}</button>`)}
    </div>`;
}

/** @param {{error: unknown, apply?: Apply, retry?: () => void}} props `retry` is called once a doubt is settled */
export function Failure({ error, apply, retry }) {
  if (!error) return null;
  if (error instanceof Problem && error.doubt) {
    const { doubt, revision } = error;
    const key = JSON.stringify([doubt, revision]);
    return revision === state.revision && html`<${Refusal} key=${key} doubt=${doubt} then=${retry} />`;
  }
  return html`<${Notice} tone="failed" message=${error instanceof Error ? error.message : error} apply=${apply} />`;
}

/** @param {{list: Warning[], apply?: Apply}} props */
export const Warnings = ({ list, apply }) =>
  list.map(
    ({ line, message }) =>
      html`<${Notice} tone="warning" message=${line ? `Line ${line}: ${message}` : message} apply=${apply} />`,
  );

/**
 * Shows what `children` makes of a value once it is there, and any failure to load it.
 * @template Value
 * @param {{from: import("../core/view.js").Loaded<Value>, children: (value: Value) => unknown}} props
 */
export function Loading({ from: { value, error, reload }, children }) {
  return html`
    ${error && html`<div class="row"><${Failure} error=${error} /><button onClick=${reload}>Try again</button></div>`}
    ${value !== undefined ? children(value) : !error && html`<p class="faint" role="status">Loading…</p>`}`;
}

/**
 * A button that is busy while its work runs, and shows a failure at the end of its row. Work that was refused for a
 * doubt runs again once that is settled.
 * @param {{run: () => Promise<unknown>, children: unknown} & Spec} props
 */
export function Action({ run, children, ...attributes }) {
  const [{ isBusy, error }, setWork] = useState(/** @type {{isBusy?: boolean, error?: unknown}} */ ({}));
  function click() {
    if (isBusy) return;
    setWork({ isBusy: true });
    run().then(
      () => setWork({}),
      (error) => setWork({ error }),
    );
  }
  return html`
    <button type="button" aria-busy=${isBusy} onClick=${click} ...${attributes}>${children}</button>
    <${Failure} error=${error} retry=${click} />`;
}
