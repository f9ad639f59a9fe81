// The queue of uploads. It goes on while other screens are shown.

import { call, codeOf, ifUnchanged, referenceOf } from "../core/api.js";
import { noteWrite, state, update } from "../core/store.js";
import { pairsOf } from "../ui/read-options.js";
import * as tus from "./tus.js";

/** A trial reading that cannot be removed at once expires after this time. */
const TRIAL_TTL = "10m";

let [lastId, isWorking] = [0, false];

/**
 * @param {Upload} upload
 * @param {Partial<Upload>} changes
 */
export function changeUpload(upload, changes) {
  Object.assign(upload, changes);
  update({ uploads: state.uploads });
  work();
}

/** @param {Pick<Upload, "file" | "mode"> & Partial<Upload>} upload */
export function enqueue(upload) {
  update({ uploads: [...state.uploads, { id: ++lastId, options: {}, status: "waiting", sentBytes: 0, ...upload }] });
  work();
}

/** @param {File[]} files */
export const addAll = (files) => files.forEach((file) => enqueue({ file, mode: "new" }));

/** @param {Upload} upload */
export function dismiss(upload) {
  upload.stop?.abort();
  if (upload.path) tus.remove(upload.path);
  update({ uploads: state.uploads.filter((other) => other !== upload) });
  // The server may have ended its work a moment before.
  noteWrite();
}

/**
 * @param {Upload} upload
 * @returns {[method: string, path: string, query: string[][]]}
 */
function destination({ mode, dataset, file, nameFrom }) {
  if (!dataset) return ["POST", "/v1/datasets", [["name_from", nameFrom ?? file.name]]];
  const path = `/v1/datasets/${referenceOf(dataset)}`;
  if (mode === "append") return ["POST", `${path}/rows`, []];
  if (!dataset.expires_at) return ["PUT", path, []];
  const seconds = Math.max(1, Math.round((Date.parse(dataset.expires_at) - Date.now()) / 1000));
  return ["PUT", path, [["ttl", `${seconds}s`]]];
}

/**
 * @param {Upload} upload
 * @param {AbortSignal} signal
 */
async function send(upload, signal) {
  /** @type {<Value>(attempt: () => Promise<Value>) => Promise<Value>} */
  const patiently = (attempt) => tus.patiently(attempt, signal, () => changeUpload(upload, { status: "offline" }));
  const path = (upload.path ??= await patiently(() => tus.create(upload.file, signal)));
  /** @param {number} sentBytes */
  const onProgress = (sentBytes) => changeUpload(upload, { status: "sending", sentBytes });
  await patiently(() => tus.sendRest(upload.file, path, signal, onProgress));

  /** @type {(to: ReturnType<destination>, headers?: Record<string, string>) => Promise<Dataset>} */
  const read = ([method, route, query], headers) => {
    const options = new URLSearchParams([["upload", path.split("/")[3]], ...query, ...pairsOf(upload.options)]);
    // With this key, a request whose answer was lost can be repeated without adding its rows twice.
    const once = { ...headers, "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
    return patiently(() => {
      changeUpload(upload, { status: "reading" });
      return call(method, `${route}?${options}`, undefined, { headers: once, signal });
    });
  };
  if (upload.mode === "replace" && !upload.isConfirmed) {
    const trial = await read(["POST", "/v1/datasets", [["ttl", TRIAL_TTL]]]);
    await call("DELETE", `/v1/datasets/${trial.id}`);
    return changeUpload(upload, { status: "asking", trial });
  }
  const dataset = await read(destination(upload), upload.dataset && ifUnchanged(upload.dataset));
  if (upload.mode !== "append") state.sources.set(dataset.etag, upload.file);
  for (const next of state.uploads) {
    if (next.mode === "append" && next.dataset?.etag === upload.dataset?.etag) next.dataset = dataset;
  }
  dismiss(upload);
}

async function work() {
  const upload = state.uploads.find(({ status }) => status === "waiting");
  if (isWorking || !upload) return;
  isWorking = true;
  const stop = new AbortController();
  changeUpload(upload, { status: "sending", stop, error: undefined });
  await send(upload, stop.signal).catch((error) => {
    const code = codeOf(error);
    changeUpload(upload, { status: "failed", error, path: code === "not_found" ? undefined : upload.path });
    if (code === "precondition_failed") noteWrite();
  });
  isWorking = false;
  work();
}
