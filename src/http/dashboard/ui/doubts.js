// A column in doubt is shown as a question. An answer settles it in the stored dataset, with no new upload.

import { call, changeDataset } from "../core/api.js";
import { noteWrite, state } from "../core/store.js";
import { html, useId, useLoad, useState } from "../core/view.js";
import { titleOf } from "../core/words.js";
import { inPageWords } from "./messages.js";

/** @param {Dataset} dataset */
export const columnsInDoubt = ({ columns }) => columns.filter(({ doubt }) => doubt);

/**
 * Those that no question stands for.
 * @param {Dataset} dataset
 */
export function otherWarnings(dataset) {
  const asked = new Set(columnsInDoubt(dataset).map(({ name }) => name));
  return dataset.warnings.filter(({ code, column = "" }) => code !== "ambiguous_values" || !asked.has(column));
}

/**
 * Sends one answer at a time. It stays busy after one is taken, since the next needs the dataset's new etag.
 * @param {Dataset | undefined} dataset
 * @param {() => void} [then]
 */
function useAnswering(dataset, then) {
  const [work, setWork] = useState(/** @type {{isBusy?: boolean, column?: string, error?: unknown}} */ ({}));
  /** @type {(column: string, answer: Answer) => void} */
  function send(column, { read }) {
    if (!dataset || work.isBusy) return;
    setWork({ isBusy: true });
    changeDataset(dataset, { read }).then(
      () => {
        noteWrite();
        then?.();
      },
      (error) => setWork({ column, error }),
    );
  }
  return { ...work, send };
}

/**
 * @param {object} props
 * @param {string} props.subject
 * @param {Doubt} props.doubt
 * @param {(answer: Answer) => void} props.choose
 * @param {boolean} [props.isBusy]
 * @param {boolean} [props.isDisabled]
 * @param {unknown} [props.error]
 */
function Question({ subject, doubt: { question, answers }, choose, isBusy, isDisabled, error }) {
  const id = useId();
  /** @param {Answer} answer */
  const button = (answer) => html`
    <button type="button" disabled=${isDisabled || state.isReadOnly} aria-busy=${isBusy} onClick=${() => choose(answer)}>
      ${answer.means}
    </button>`;
  return html`
    <div class="notice warning stack tight" role="group" aria-labelledby=${id}>
      <p id=${id}><strong>${subject}</strong> ${question}</p>
      <div class="row">${answers.map(button)}</div>
      ${state.isReadOnly && html`<p class="faint">This key is read-only, so it cannot answer.</p>`}
      ${error instanceof Error && html`<p class="notice failed" role="alert">${inPageWords(error.message).text}</p>`}
    </div>`;
}

/**
 * Give it the dataset's etag as its key.
 * @param {{dataset: Dataset}} props
 */
export function Questions({ dataset }) {
  const { isBusy, column, error, send } = useAnswering(dataset);
  return columnsInDoubt(dataset).map(
    ({ name, doubt }) => html`
      <${Question} subject=${`Column ${name}:`} doubt=${doubt} isBusy=${isBusy} error=${name === column && error}
        choose=${(/** @type {Answer} */ answer) => send(name, answer)} />`,
  );
}

/**
 * The question for which a job was refused.
 * @param {{doubt: StoredDoubt, then?: () => void}} props
 */
export function Refusal({ doubt, then }) {
  // Its etag keeps the answer from a file that replaces this one while the question is shown.
  /** @type {import("../core/view.js").Loaded<Dataset>} */
  const loaded = useLoad(() => call("GET", `/v1/datasets/${doubt.dataset}`), []);
  const { isBusy, error, send } = useAnswering(loaded.value, then);
  if (!loaded.isCurrent) return null;
  const subject = `The result depends on column ${doubt.column} of ${loaded.value ? titleOf(loaded.value) : doubt.dataset}.`;
  return html`
    <div class="refusal" role="alert">
      <${Question} subject=${subject} doubt=${doubt} isBusy=${isBusy} isDisabled=${!loaded.value}
        error=${error ?? loaded.error} choose=${(/** @type {Answer} */ answer) => send(doubt.column, answer)} />
    </div>`;
}
