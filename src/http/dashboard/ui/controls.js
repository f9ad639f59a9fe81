// Labelled controls. Each shows `value`, and calls `change` with the new one.

import { html, useId, useState } from "../core/view.js";

/** @typedef {[value: string, text: string]} Option */

/** @param {Event} event */
const targetOf = (event) => /** @type {HTMLInputElement} */ (event.currentTarget);

/**
 * @param {string[]} names
 * @returns {Option[]}
 */
export const plainly = (names) => names.map((name) => [name, name]);

/** @param {{label: string, id: string, isWide?: boolean, children: unknown}} props */
const Field = ({ label, id, isWide, children }) =>
  html`<div class=${isWide ? "field wide" : "field"}><label for=${id} class="faint">${label}</label>${children}</div>`;

/**
 * A value that is not among the options stays, and is marked.
 * @param {{label: string, value: string, options: Option[], change: (value: string) => void}} props
 */
export function Select({ label, value, options, change }) {
  const id = useId();
  const isMissing = !options.some(([own]) => own === value);
  const isMarked = isMissing && value !== "" && options.length > 0;
  const all = isMissing ? [[value, isMarked ? `${value} (missing)` : value], ...options] : options;
  return html`
    <${Field} label=${label} id=${id}>
      <select id=${id} value=${value} aria-invalid=${isMarked}
        onChange=${(/** @type {Event} */ event) => change(targetOf(event).value)}>
        ${all.map(([own, text]) => html`<option key=${own} value=${own}>${text}</option>`)}
      </select>
    <//>`;
}

/** @param {{label: string, value?: string, change: (value: string) => void, isWide?: boolean} & Spec} props */
export function Text({ label, value = "", change, isWide, ...attributes }) {
  const id = useId();
  return html`
    <${Field} label=${label} id=${id} isWide=${isWide}>
      <input id=${id} value=${value} autocomplete="off" spellcheck=${false} ...${attributes}
        onInput=${(/** @type {Event} */ event) => change(targetOf(event).value)} />
    <//>`;
}

/**
 * It keeps what is being typed, such as `0.`, and gives nothing for no number.
 * @param {{label: string, value?: number, change: (value?: number) => void} & Spec} props
 */
export function Amount({ value, change, ...rest }) {
  const [text, setText] = useState(String(value ?? ""));
  /** @param {string} typed */
  function type(typed) {
    setText(typed);
    change(typed === "" ? undefined : Number(typed));
  }
  return html`<${Text} type="number" min="0" step="any" class="short" value=${text} change=${type} ...${rest} />`;
}

/**
 * The usual values, and a way to type any other.
 * @param {{label: string, value: string, options: Option[], change: (value: string) => void}} props
 */
export function Choice({ label, value, options, change }) {
  const OTHER = "\0";
  const [wantsOther, setWantsOther] = useState(false);
  const isOther = wantsOther || !options.some(([own]) => own === value);
  /** @param {string} chosen */
  function choose(chosen) {
    setWantsOther(chosen === OTHER);
    if (chosen !== OTHER) change(chosen);
  }
  /** @param {string} typed */
  function type(typed) {
    setWantsOther(true);
    change(typed);
  }
  return html`
    <${Select} label=${label} value=${isOther ? OTHER : value} options=${[...options, [OTHER, "Other…"]]} change=${choose} />
    ${isOther && html`<${Text} label=${`${label}, as typed`} class="short" value=${value} change=${type} />`}`;
}

/** @param {{value?: boolean, change: (value: boolean) => void, children: unknown}} props */
export const Check = ({ value = false, change, children }) => html`
  <label class="check">
    <input type="checkbox" checked=${value} onChange=${(/** @type {Event} */ event) => change(targetOf(event).checked)} />
    <span>${children}</span>
  </label>`;

/**
 * Any number of the options, in the order in which they are ticked.
 * @param {{label: string, value?: string[], options: Option[], change: (value: string[]) => void}} props
 */
export function Checks({ label, value = [], options, change }) {
  const missing = value.filter((name) => !options.some(([own]) => own === name));
  /** @type {(name: string) => (isOn: boolean) => void} */
  const toggle = (name) => (isOn) => change(isOn ? [...value, name] : value.filter((other) => other !== name));
  return html`
    <div class="row ticks" role="group" aria-label=${label}>
      <span class="faint">${label}</span>
      ${[...plainly(missing), ...options].map(
        ([name, text]) => html`<${Check} key=${name} value=${value.includes(name)} change=${toggle(name)}>${text}<//>`,
      )}
    </div>`;
}

/** @param {{click: () => void, children: unknown} & Spec} props */
export const Quiet = ({ click, children, ...attributes }) =>
  html`<button type="button" class="quiet" onClick=${click} ...${attributes}>${children}</button>`;

/** @param {{choose: (files: File[]) => void, multiple?: boolean, class?: string, children: unknown}} props */
export function FilePicker({ choose, multiple, class: style = "button", children }) {
  /** @param {Event} event */
  function chosen(event) {
    const input = targetOf(event);
    if (input.files?.length) choose([...input.files]);
    input.value = "";
  }
  return html`
    <label class=${style}>${children}<input type="file" class="unseen" multiple=${multiple} onChange=${chosen} /></label>`;
}

/**
 * A row of controls for each item of a list, and a button that removes it.
 * @template Item
 * @param {{items: Item[], noun: string, least?: number, change: (items: Item[]) => void,
 *   row: (item: Item, replace: (item: Item) => void, position: number) => unknown}} props
 */
export const Rows = ({ items, noun, least = 0, change, row }) =>
  items.map(
    (item, n) => html`
      <div class="row fields">
        ${row(item, (changed) => change(items.with(n, changed)), n)}
        ${items.length > least && html`<${Quiet} click=${() => change(items.toSpliced(n, 1))}>Remove ${noun}<//>`}
      </div>`,
  );

/** @param {{label: string, heads: unknown, children: unknown}} props */
export const Table = ({ label, heads, children }) => html`
  <div class="scroll" tabindex="0" role="region" aria-label=${label}>
    <table><thead><tr>${heads}</tr></thead><tbody>${children}</tbody></table>
  </div>`;

/** @param {{title: string, children?: unknown}} props */
export const Empty = ({ title, children }) => html`<div class="card empty"><h2>${title}</h2>${children}</div>`;
