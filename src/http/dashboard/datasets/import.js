// Makes a dataset of a table or of files behind a connection.

import { submitAndShow } from "../core/api.js";
import { html, useState } from "../core/view.js";
import { Select, Text } from "../ui/controls.js";
import { stemOf } from "../ui/download.js";
import { Action } from "../ui/notices.js";
import { NULL_SEPARATOR } from "../ui/read-options.js";
import { likelyFormat, ReadControls } from "./reading.js";

/** @param {{connections: Connection[]}} props */
export function Import({ connections }) {
  const [connection, setConnection] = useState(connections[0].name);
  const [place, setPlace] = useState("");
  const [name, setName] = useState("");
  const [values, setValues] = useState(/** @type {ReadValues} */ ({}));
  const isDatabase = connections.find((known) => known.name === connection)?.kind === "postgres";
  const ownName = stemOf(isDatabase ? place : place.replace(/\.[a-z.]+$/i, ""));
  const source = isDatabase
    ? { table: place }
    : { path: place, read: { ...values, null: values.null?.split(NULL_SEPARATOR) } };
  const run = () =>
    submitAndShow({ from: { connection, ...source }, save_as: name || ownName, output: { format: "none" } });
  return html`
    <details class="card">
      <summary>Import from a connection</summary>
      <div class="stack">
        <div class="row fields">
          <${Select} label="Connection" value=${connection} change=${setConnection}
            options=${connections.map(({ name, kind }) => [name, `${name} (${kind})`])} />
          <${Text} label=${isDatabase ? "Table" : "File or folder"} value=${place} change=${setPlace}
            placeholder=${isDatabase ? "public.customers" : "rates.csv, or events/"} />
          <${Text} label="Name of the dataset" value=${name} change=${setName} placeholder=${place && ownName} />
          <${Action} class="primary" disabled=${!place} run=${run}>Import<//>
        </div>
        ${!isDatabase && html`<${ReadControls} format=${likelyFormat(place)} values=${values} change=${setValues} />`}
      </div>
    </details>`;
}
