// "Copy as curl".

import { hasKey } from "./api.js";
import { action, h } from "./dom.js";

/** @param {string} text */
const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/**
 * A command for a POSIX shell. It names the key by a variable, so that a pasted command gives nothing away.
 * @param {string} path
 * @param {string[]} options
 */
function command(path, ...options) {
  const key = hasKey() ? ['-H "Authorization: Bearer $JOIND_KEY"'] : [];
  return ["curl -g", ...key, ...options, quote(location.origin + path)].join(" ");
}

/** @param {import("./api.js").Spec} spec */
export const jobCommand = (spec) => command("/v1/jobs?wait=60", "--json", quote(JSON.stringify(spec)));

/**
 * @param {string} path
 * @param {File} file
 */
export const uploadCommand = (path, file) => command(path, "-T", quote(`./${file.name}`));

/** @param {string} text */
export function copyAsCurl(text) {
  const button = action("Copy as curl", async () => {
    const shown = h("pre", { "aria-label": "curl command" }, text);
    const row = button.closest(".row") ?? button;
    if (row.nextElementSibling?.matches("pre")) row.nextElementSibling.remove();
    row.after(shown);
    // A page that is not served securely has no clipboard, so the text is selected too.
    getSelection()?.selectAllChildren(shown);
    await navigator.clipboard?.writeText(text).then(() => (button.textContent = "Copied as curl"));
  });
  return button;
}
