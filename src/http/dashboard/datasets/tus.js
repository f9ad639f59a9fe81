// Sends a file in pieces, and goes on where it was after a dropped link.

import { codeOf, request } from "../core/api.js";

const TUS = { "Tus-Resumable": "1.0.0" };
const LEAST_PIECE_BYTES = 64 << 10;
const MOST_PIECE_BYTES = 32 << 20;
/** A piece grows while it takes less than this, so that progress is smooth on any link. */
const PIECE_MILLISECONDS = 500;
const STALLED_MILLISECONDS = 60_000;
const PAUSE_MILLISECONDS = 1000;
const PASSING_CODES = ["unreachable", "unavailable", "busy", "request_timeout", "upload_conflict"];

/**
 * Repeats `attempt` for as long as it fails in a way that may pass.
 * @template Value
 * @param {() => Promise<Value>} attempt
 * @param {AbortSignal} signal
 * @param {() => void} onWait
 */
export async function patiently(attempt, signal, onWait) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      signal.throwIfAborted();
      const hasStalled = error instanceof DOMException && error.name === "TimeoutError";
      if (!hasStalled && !PASSING_CODES.includes(codeOf(error))) throw error;
      onWait();
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
    }
  }
}

/**
 * @param {File} file
 * @param {AbortSignal} signal
 * @returns {Promise<string>} the upload's path
 */
export async function create(file, signal) {
  const headers = { ...TUS, "Upload-Length": String(file.size) };
  return (await request("POST", "/v1/uploads", { headers, signal })).headers.get("location") ?? "";
}

/**
 * An upload that cannot be removed now expires by itself.
 * @param {string} path
 */
export const remove = (path) => request("DELETE", path, { headers: TUS }).catch(() => {});

/**
 * @param {File} file
 * @param {number} offset
 * @param {number} bytes
 */
const readPiece = (file, offset, bytes) =>
  file
    .slice(offset, offset + bytes)
    .arrayBuffer()
    .catch(() => {
      throw new Error(`${file.name} has been changed or moved on disk since it was chosen. Choose it again.`);
    });

/**
 * Sends what the server does not have yet.
 * @param {File} file
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(sentBytes: number) => void} onProgress
 */
export async function sendRest(file, path, signal, onProgress) {
  /** @type {(method: string, headers?: Record<string, string>, body?: ArrayBuffer) => Promise<number>} */
  const offsetAfter = async (method, headers, body) => {
    const inTime = AbortSignal.any([signal, AbortSignal.timeout(STALLED_MILLISECONDS)]);
    const response = await request(method, path, { headers: { ...TUS, ...headers }, body, signal: inTime });
    return Number(response.headers.get("upload-offset"));
  };
  let pieceBytes = LEAST_PIECE_BYTES;
  for (let offset = await offsetAfter("HEAD"); offset < file.size;) {
    onProgress(offset);
    const started = performance.now();
    const headers = { "Upload-Offset": String(offset), "Content-Type": "application/offset+octet-stream" };
    offset = await offsetAfter("PATCH", headers, await readPiece(file, offset, pieceBytes));
    const factor = performance.now() - started < PIECE_MILLISECONDS ? 2 : 0.5;
    pieceBytes = Math.min(MOST_PIECE_BYTES, Math.max(LEAST_PIECE_BYTES, pieceBytes * factor));
  }
  onProgress(file.size);
}
