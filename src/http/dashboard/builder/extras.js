// The parts of the builder that unfold on request.

import { html } from "../core/view.js";
import { plainly, Quiet, Select } from "../ui/controls.js";

/** @param {{label: string, value: string, columns: Column[], change: (name: string) => void}} props */
export const ColumnSelect = ({ columns, ...rest }) =>
  html`<${Select} options=${plainly(columns.map(({ name }) => name))} ...${rest} />`;

/**
 * The first column of a type that is wanted, or else the first of all.
 * @param {Column[]} columns
 * @param {((type: string) => boolean)[]} wanted the most wanted first
 * @returns {Column}
 */
export const firstOf = (columns, ...wanted) =>
  [...wanted.flatMap((is) => columns.filter(({ type }) => is(type))), ...columns][0] ?? { name: "", type: "text" };

/**
 * Shows the editor of each extra that is in use, and a button for each other.
 * @param {{label: string, extras: Extra[]} & EditorProps} props
 */
export function Extras({ label, extras, ...props }) {
  const { target, change } = props;
  const used = extras.filter(({ fields }) => fields.some((field) => target[field] !== undefined));
  const others = extras.filter((extra) => !used.includes(extra));
  /** @param {Extra} extra */
  const remove = ({ fields, end }) =>
    change({ ...Object.fromEntries(fields.map((field) => [field, undefined])), ...end?.(props) });
  return html`
    ${used.map(
      (extra) => html`
        <section key=${extra.title} class="extra stack tight" aria-label=${extra.title}>
          <div class="row spread">
            <h3>${extra.title}</h3>
            <${Quiet} click=${() => remove(extra)} aria-label=${`Remove: ${extra.title}`}>Remove<//>
          </div>
          <${extra.Editor} ...${props} />
        </section>`,
    )}
    ${
      others.length > 0 &&
      html`
      <details key="others">
        <summary class="faint">${label}</summary>
        <div class="row">
          ${others.map(({ title, start }) => html`<button key=${title} onClick=${() => change(start(props))}>${title}</button>`)}
        </div>
      </details>`
    }`;
}

/**
 * Gives the `value` and the `change` of a control for one field of an object.
 * @param {Spec} object
 * @param {Change} change takes the changed fields
 * @returns {(field: string, unset?: unknown) => {value: any, change: (value: any) => void}} `unset` is what a field
 *   that is left out shows as
 */
export const bound = (object, change) => (field, unset) => ({
  value: object[field] ?? unset,
  change: (value) => change({ [field]: unset !== undefined && value === unset ? undefined : value }),
});

/**
 * As `bound`, for the object that is one field of an editor's target.
 * @param {EditorProps} props
 * @param {string} field
 */
export const within = ({ target, change }, field) =>
  bound(target[field] ?? {}, (changes) => change({ [field]: { ...target[field], ...changes } }));
