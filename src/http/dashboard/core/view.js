// Preact and htm, and the hooks that load data. Text only ever becomes text nodes and attributes, and never markup.

import { useEffect, useState } from "../vendor/hooks.js";
import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export { useEffect, useId, useMemo, useState } from "../vendor/hooks.js";
export { render } from "../vendor/preact.js";

export const html = htm.bind(h);

/**
 * @template Value
 * @typedef {{value?: Value, error?: unknown, isCurrent: boolean, reload: () => void}} Loaded
 */

/**
 * Calls `load` whenever `inputs` change. The last value stays until the next has come, and also if that fails.
 * @template Value
 * @param {(signal: AbortSignal) => Promise<Value>} load
 * @param {unknown[]} inputs compared as JSON
 * @param {number} delay in milliseconds, so that typing does not call it for every letter
 * @returns {Loaded<Value>}
 */
export function useLoad(load, inputs, delay = 0) {
  const [round, setRound] = useState(0);
  const [last, setLast] = useState(/** @type {{key?: string, value?: Value, error?: unknown}} */ ({}));
  const key = JSON.stringify([inputs, round]);
  useEffect(() => {
    const stop = new AbortController();
    const start = () =>
      load(stop.signal).then(
        (value) => stop.signal.aborted || setLast({ key, value }),
        (error) => stop.signal.aborted || setLast((last) => ({ key, value: last.value, error })),
      );
    const timer = setTimeout(start, last.key ? delay : 0);
    return () => {
      clearTimeout(timer);
      stop.abort();
    };
  }, [key]);
  return { value: last.value, error: last.error, isCurrent: last.key === key, reload: () => setRound((n) => n + 1) };
}

/**
 * Loads again after each answer.
 * @param {Loaded<unknown>} loaded
 * @param {number | false} pause in milliseconds, or false to stop
 */
export function usePolling(loaded, pause) {
  useEffect(() => {
    if (!loaded.isCurrent || pause === false) return;
    const timer = setTimeout(loaded.reload, pause);
    return () => clearTimeout(timer);
  }, [loaded.isCurrent, loaded.value, loaded.error, pause]);
}
