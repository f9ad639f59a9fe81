// The public API, which is all that the dashboard uses.

/** @typedef {{code: string, message: string, line?: number}} Warning */
/** @typedef {{name: string, type: string}} Column */
/** @typedef {{format?: string, delimiter?: string, header?: boolean}} Read */
/** @typedef {{id: string, name: string | null, rows: number, columns: Column[], read: Read, warnings: Warning[], created_at: string}} Dataset */
/** @typedef {{dataset?: string, as?: string, where?: string}} Input */
/** @typedef {Input & {type?: string, asof?: object, normalize?: string[], [option: string]: unknown}} Join */
/** @typedef {{from: string | Input, joins?: Join[], [option: string]: unknown}} Spec */
/** @typedef {{columns: Column[], warnings: Warning[]}} Plan */
/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} status
 * @property {number} progress
 * @property {Spec} spec
 * @property {{detail: string} | null} error
 * @property {Warning[]} warnings
 * @property {string} created_at
 * @property {string | null} started_at
 * @property {string | null} finished_at
 * @property {{alias: string, dataset_id: string}[]} inputs
 * @property {{rows: number, format: string, url: string | null, dataset_id: string | null} | null} result
 */

const KEY = "joind-key";

/** Sends `unauthorized` where the server wants a key, or another one. */
export const events = new EventTarget();

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/** @param {string | null} key */
export const setKey = (key) => (key === null ? sessionStorage.removeItem(KEY) : sessionStorage.setItem(KEY, key));

/**
 * Resolves to the text of the answer.
 * @param {string} method
 * @param {string} path
 * @param {string | File} [body]
 * @param {(share: number) => void} [progress]
 * @returns {Promise<string>}
 */
export function send(method, path, body, progress) {
  return new Promise((resolve, reject) => {
    // Unlike fetch, this tells how far an upload has come.
    const request = new XMLHttpRequest();
    request.open(method, path);
    if (hasKey()) request.setRequestHeader("Authorization", `Bearer ${sessionStorage.getItem(KEY)}`);
    if (progress) request.upload.onprogress = (event) => progress(event.loaded / event.total);
    request.onerror = () => reject(new Error("The server cannot be reached. Check that it is running."));
    request.onload = () => {
      if (request.status < 300) return resolve(request.responseText);
      if (request.status === 401) events.dispatchEvent(new Event("unauthorized"));
      const known = request.getResponseHeader("content-type") === "application/problem+json";
      const problem = known ? JSON.parse(request.responseText) : { detail: `The server answered ${request.status}.` };
      reject(new Error(problem.detail, { cause: problem.code }));
    };
    request.send(body);
  });
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function call(method, path, body) {
  return JSON.parse((await send(method, path, JSON.stringify(body))) || "null");
}

/** @returns {Promise<Dataset[]>} */
export async function allDatasets() {
  const items = [];
  for (let cursor = ""; ;) {
    const page = await call("GET", `/v1/datasets?limit=1000${cursor}`);
    items.push(...page.items);
    if (!page.next) return items;
    cursor = `&cursor=${encodeURIComponent(page.next)}`;
  }
}

/** @param {Spec} spec */
export async function submitAndShow(spec) {
  location.hash = `#/jobs/${(await call("POST", "/v1/jobs", spec)).id}`;
}

/**
 * A job's body for another run: on the same datasets under the same aliases, and with no effect but its result.
 * @param {Job} job
 * @returns {Spec & {from: Input, joins: Join[]}}
 */
export function again({ spec, inputs }) {
  const first = typeof spec.from === "string" ? { dataset: spec.from } : spec.from;
  /** @type {Join[]} */
  const given = [first, ...(spec.joins ?? [])];
  // `inputs` lists datasets, of which a query or a union has several.
  const areDatasets = given.every((input) => input.dataset);
  const [from, ...joins] = given.map((input, n) => {
    if (areDatasets) return { ...input, dataset: inputs[n].dataset_id, as: inputs[n].alias };
    const stored = inputs.find(({ alias, dataset_id }) => input.dataset === alias || input.dataset === dataset_id);
    return { ...input, as: input.as ?? stored?.alias ?? `t${n + 1}` };
  });
  return { ...spec, from, joins, save_as: undefined, webhook: undefined };
}
