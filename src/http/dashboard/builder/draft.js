// The job that is being built. It is kept for the tab, so that it survives a reload.

import { referenceOf } from "../core/api.js";
import { again, aliasesOf, inputsOf, SOURCE_FIELDS, termOf, without } from "../core/spec.js";
import { state, update } from "../core/store.js";
import { fromBody } from "./body.js";

const storageKey = () => `joind-draft-${state.workspace}`;

/** @returns {Draft} */
export const currentDraft = () => /** @type {Draft} */ (state.draft);

/** @param {Partial<Draft>} changes */
export function changeDraft(changes) {
  update({ draft: { ...currentDraft(), ...changes } });
  sessionStorage.setItem(storageKey(), JSON.stringify(state.draft));
}

/**
 * @param {Spec} spec
 * @param {Partial<Draft>} traits
 */
const replaceDraft = (spec, traits = {}) =>
  changeDraft({ spec, id: Date.now(), offered: undefined, isEdited: false, isFromJob: false, ...traits });

/** @param {string} dataset */
export const newJoin = (dataset) => ({ dataset, type: "left" });

/** @param {Dataset[]} datasets the newest first */
export function startOver([newest, earlier = newest]) {
  replaceDraft({ from: { dataset: referenceOf(earlier) }, joins: [newJoin(referenceOf(newest))] });
}

/**
 * Takes up the tab's draft. One that was never edited gives way to a join of the newest datasets.
 * @param {Dataset[]} datasets
 */
export function resume(datasets) {
  /** @type {Draft | null} */
  const kept = state.draft ?? JSON.parse(sessionStorage.getItem(storageKey()) ?? "null");
  if (kept?.isEdited) update({ draft: kept });
  else if (datasets.length) startOver(datasets);
  else update({ draft: undefined });
}

/** @param {Spec} body */
export const takeBody = (body) => replaceDraft(fromBody(body), { isEdited: true, isFromJob: true });

/** @param {Job} job */
export function openInBuilder(job) {
  takeBody(without(again(job), ["report"]));
  location.hash = "#/join";
}

/** @type {Change} */
export const changeSpec = (changes) => changeDraft({ spec: { ...currentDraft().spec, ...changes }, isEdited: true });

/**
 * @param {number} position 0 for `from`, and then each join
 * @param {Spec} changes
 * @returns {Spec} the draft's, with that input changed
 */
export function withInput(position, changes) {
  const { spec } = currentDraft();
  const [from, ...joins] = inputsOf(spec).map((input, n) => (n === position ? { ...input, ...changes } : input));
  return { ...spec, from, joins };
}

/** @type {(position: number, changes: Spec) => void} */
export const changeInput = (position, changes) => changeSpec(withInput(position, changes));

/**
 * Puts another dataset in an input's place. What was chosen for the old one stays only where it fits the new.
 * @param {number} position
 * @param {Dataset} dataset
 * @param {Column[]} oldColumns
 */
export function chooseDataset(position, dataset, oldColumns) {
  const { spec, isFromJob, offered } = currentDraft();
  const oldAlias = aliasesOf(inputsOf(spec))[position];
  /** @param {unknown} column */
  const has = (column) => typeof column !== "string" || dataset.columns.some(({ name }) => name === column);
  const noSource = Object.fromEntries(SOURCE_FIELDS.map((field) => [field, undefined]));
  const next = withInput(position, { ...noSource, as: undefined, dataset: referenceOf(dataset) });

  const [at, side] = position ? [position - 1, "right"] : [0, "left"];
  const join = next.joins[at];
  if (join?.on && !join.on.every((/** @type {Spec} */ key) => has(key[side])))
    next.joins[at] = { ...join, on: undefined };

  const isSameJob = isFromJob && oldColumns.every(({ name }) => has(name));
  const offersAllAgain = !isSameJob && spec.select && !spec.group_by;
  if (offersAllAgain && spec.select.every((/** @type {unknown} */ item) => typeof item === "string"))
    next.select = undefined;

  // An expression or a column's suffix may have the old name in it.
  const rest = JSON.stringify(next, (field, value) => (["dataset", "union"].includes(field) ? undefined : value));
  if (new RegExp(`${oldAlias}(\\\\")?\\.|_${oldAlias}\\b`).test(rest)) inputsOf(next)[position].as = oldAlias;
  changeDraft({ spec: next, isEdited: true, offered: offersAllAgain ? spec.select.map(termOf) : offered });
}
