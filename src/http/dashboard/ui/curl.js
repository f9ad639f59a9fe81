// "Copy as curl": commands for a POSIX shell, which end in the file that the page would give.

import { stringify } from "../core/json.js";
import { state } from "../core/store.js";
import { html, useState } from "../core/view.js";

/** @param {string} text */
export const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/**
 * It names the key by a variable, so that a pasted command gives nothing away.
 * @param {string[]} words
 */
export function curl(...words) {
  const key = state.key ? ['-H "Authorization: Bearer $JOIND_KEY"'] : [];
  return ["curl -gsS --fail-with-body", ...key, ...words].join(" ");
}

/**
 * Submits a job, waits for it, and saves its result.
 * @param {Spec} spec
 * @param {string} stem
 */
export function jobCommands(spec, stem) {
  const { format = "csv", partition_by = [], compression } = spec.output ?? {};
  const isText = /sv|json/.test(format);
  const packing = isText && compression === "gzip" ? ".gz" : isText && compression === "zstd" ? ".zst" : "";
  const name = `${stem}.${partition_by.length ? "zip" : format + packing}`;
  const server = quote(location.origin);
  /** @param {string} header */
  const only = (header) => `-o /dev/null -w '%header{${header}}'`;
  return [
    `job=$(${curl(only("location"), "--json", quote(stringify(spec)), `${server}/v1/jobs`)})`,
    `while [ -n "$(${curl(only("retry-after"), `${server}"$job?wait=60"`)})" ]; do :; done`,
    format === "none" ? curl(`${server}"$job"`) : curl("-o", quote(name), `${server}"$job/result"`),
  ].join(" &&\n");
}

/** @param {{commands: string}} props */
export function CopyAsCurl({ commands }) {
  const [shown, setShown] = useState("");
  const [isCopied, setCopied] = useState(false);
  function copy() {
    setShown(commands);
    // A page that is not served securely has no clipboard. The text can then be copied by hand.
    navigator.clipboard?.writeText(commands).then(
      () => setCopied(true),
      () => setCopied(false),
    );
  }
  const isShown = shown === commands;
  return html`
    <button type="button" onClick=${copy}>${isShown && isCopied ? "Copied as curl" : "Copy as curl"}</button>
    ${isShown && html`<pre aria-label="curl commands">${commands}</pre>`}`;
}
