// The rows that were set aside when a file was read.

import { call } from "../core/api.js";
import { html, useLoad, useState } from "../core/view.js";
import { number } from "../core/words.js";
import { Table } from "../ui/controls.js";
import { inPageWords } from "../ui/messages.js";
import { Loading } from "../ui/notices.js";

/** @typedef {{items: {line: number, reason: string, text: string}[], next: string | null}} Page */

const PAGE_ROWS = 25;

/** @param {{dataset: Dataset}} props */
export function Rejects({ dataset }) {
  const [cursors, setCursors] = useState(["0"]);
  const path = `/v1/datasets/${dataset.id}/rejects?limit=${PAGE_ROWS}&cursor=${cursors.at(-1)}`;
  const loaded = useLoad(() => call("GET", path), [path]);
  /** @param {Page} page */
  const show = ({ items, next }) => html`
    <${Table} label="Skipped rows" heads=${html`<th class="number">Line</th><th>Text</th><th>Reason</th>`}>
      ${items.map(
        ({ line, reason, text }) => html`
          <tr>
            <td class="number">${number(line)}</td>
            <td title=${text}>${text}</td>
            <td class="prose">${inPageWords(reason.replace(/,? or pass .*/, ".")).text}</td>
          </tr>`,
      )}
    <//>
    <div class="row" hidden=${cursors.length === 1 && !next}>
      <button disabled=${cursors.length === 1} onClick=${() => setCursors(cursors.slice(0, -1))}>Earlier rows</button>
      <button disabled=${!next} onClick=${() => next && loaded.isCurrent && setCursors([...cursors, next])}>Later rows</button>
    </div>`;
  return html`
    <section class="card">
      <h2>Skipped rows <span class="faint">${number(dataset.rejected_rows)}</span></h2>
      <${Loading} from=${loaded}>${show}<//>
    </section>`;
}
