// The public API, which is all that the dashboard uses.

import { parse, stringify } from "./json.js";
import { state, update } from "./store.js";

export class Problem extends Error {
  /** @param {{detail: string, code: string, pointer?: string, doubt?: StoredDoubt}} problem */
  constructor({ detail, code, pointer = "", doubt }) {
    super(detail);
    this.code = code;
    this.pointer = pointer;
    this.doubt = doubt;
    /** A later write may have settled the doubt. */
    this.revision = state.revision;
  }
}

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof Problem ? error.code : "");

/** @typedef {{headers?: Record<string, string>, signal?: AbortSignal, body?: BodyInit}} Options */

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 */
export async function request(method, path, { headers = {}, signal, body } = {}) {
  if (state.key) headers = { ...headers, Authorization: `Bearer ${state.key}` };
  const response = await fetch(path, { method, headers, signal, body, cache: "no-store" }).catch(() => {
    signal?.throwIfAborted();
    throw new Problem({ code: "unreachable", detail: "The server cannot be reached. Check that it is running." });
  });
  if (response.ok) return response;
  if (response.status === 401) update({ needsKey: true });
  if (method !== "HEAD" && response.headers.get("content-type") === "application/problem+json")
    throw new Problem(await response.json());
  // Such an answer is a proxy's, or has no body.
  const code = response.status >= 500 ? "unreachable" : response.status === 404 ? "not_found" : "";
  throw new Problem({ code, detail: `The server answered ${response.status}.` });
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [json]
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function call(method, path, json, options) {
  const response = await request(method, path, { ...options, body: json === undefined ? undefined : stringify(json) });
  return parse((await response.text()) || "null");
}

/** @returns {Promise<Dataset[]>} the newest first */
export async function allDatasets() {
  const items = [];
  for (let cursor = ""; ;) {
    const page = await call("GET", `/v1/datasets?limit=1000${cursor}`);
    items.push(...page.items);
    if (!page.next) return items;
    cursor = `&cursor=${encodeURIComponent(page.next)}`;
  }
}

/** @returns {Promise<Connection[]>} */
export const allConnections = async () => (await call("GET", "/v1/connections")).items;

/** @param {Dataset} dataset */
export const referenceOf = (dataset) => dataset.name ?? dataset.id;

/**
 * The header with which a write happens only to the dataset as the page shows it.
 * @param {Dataset} dataset
 */
export const ifUnchanged = (dataset) => ({ "If-Match": `"${dataset.etag}"` });

/**
 * Changes anything but the file that its rows came from.
 * @param {Dataset} dataset
 * @param {Spec} changes
 */
export async function changeDataset(dataset, changes) {
  /** @type {Dataset} */
  const changed = await call("PATCH", `/v1/datasets/${dataset.id}`, changes, { headers: ifUnchanged(dataset) });
  const source = state.sources.get(dataset.etag);
  if (source) state.sources.set(changed.etag, source);
  return changed;
}

/** @param {Spec} spec */
export async function submitAndShow(spec) {
  location.hash = `#/jobs/${(await call("POST", "/v1/jobs", spec)).id}`;
}
