// All that the page remembers beyond one screen. It belongs to one key: another key starts a new page.

const KEY = "joind-key";

export const state = {
  /** What follows `#` in the address. */
  route: location.hash,
  key: sessionStorage.getItem(KEY),
  needsKey: false,
  workspace: "",
  isReadOnly: false,
  /** Counts this page's writes to datasets, so that what shows them loads again. */
  revision: 0,
  uploads: /** @type {Upload[]} */ ([]),
  /** For the etag of a dataset, the one file that all its rows came from. */
  sources: /** @type {Map<string, File>} */ (new Map()),
  /** The ids of uploaded datasets whose questions the list no longer asks. */
  postponed: /** @type {string[]} */ ([]),
  draft: /** @type {Draft | undefined} */ (undefined),
  datasetList: { search: "", sortBy: "Added", isDescending: true },
  jobList: { search: "", status: "" },
};

let draw = () => {};

/** @param {() => void} listener */
export const onUpdate = (listener) => (draw = listener);

/** @param {Partial<typeof state>} changes */
export function update(changes) {
  Object.assign(state, changes);
  draw();
}

export const noteWrite = () => update({ revision: state.revision + 1 });

/** @param {string | null} key */
export function switchKey(key) {
  if (key === null) sessionStorage.clear();
  else sessionStorage.setItem(KEY, key);
  for (const upload of state.uploads) upload.stop?.abort();
  state.uploads = [];
  location.reload();
}
