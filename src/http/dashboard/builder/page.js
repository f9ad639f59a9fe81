// Builds a job, and shows its columns and its faults before it runs.

import { allConnections, allDatasets, referenceOf } from "../core/api.js";
import { aliasesOf, inputsOf, labelsOf } from "../core/spec.js";
import { state } from "../core/store.js";
import { html, useEffect, useLoad } from "../core/view.js";
import { Empty, Quiet } from "../ui/controls.js";
import { stemOf } from "../ui/download.js";
import { Failure, Loading, Warnings } from "../ui/notices.js";
import { multiplications, useAnalysis } from "./analysis.js";
import { toBody, upToJoin } from "./body.js";
import { Columns, refitted } from "./columns.js";
import { changeDraft, changeSpec, currentDraft, newJoin, resume, startOver } from "./draft.js";
import { Extras } from "./extras.js";
import { FINISHING, SHAPING } from "./finishing.js";
import { Input } from "./input.js";
import { Join, Multiplies } from "./join.js";
import { AsJson, Run } from "./run.js";

/** @typedef {import("./analysis.js").Analysis} Analysis */
/** @typedef {{datasets: Dataset[], connections: Connection[]}} Known */

const SETTLING_MILLISECONDS = 400;
/** @type {Analysis} */
const NOTHING_KNOWN = { inputs: [], joined: [], output: [], warnings: [], knownJoins: 0 };

/**
 * Keeps the chosen columns in step with those that the joins give.
 * @param {Column[] | undefined} columns
 */
function useRefitting(columns) {
  const names = columns?.map(({ name }) => name);
  const { spec, offered } = currentDraft();
  const differs = names !== undefined && JSON.stringify(names) !== JSON.stringify(offered);
  useEffect(() => {
    // An effect runs a frame after its render, and must not undo an edit that came in between.
    if (!differs || spec !== currentDraft().spec) return;
    const select = spec.select && offered && !spec.group_by ? refitted(spec.select, offered, names) : spec.select;
    changeDraft({ spec: { ...spec, select }, offered: names });
  }, [differs, spec]);
}

/**
 * The card in which a fault shows: that of a join, or the last.
 * @param {string} pointer
 * @param {number} joins
 */
const cardOf = (pointer, joins) =>
  pointer.startsWith("/from") ? 0 : Number(pointer.match(/^\/joins\/(\d+)/)?.[1] ?? joins);

/** @param {Known} props */
function Builder({ datasets, connections }) {
  const { spec } = currentDraft();
  const [body, inputs, labels] = [toBody(spec), inputsOf(spec), labelsOf(spec)];
  const joins = inputs.slice(1);
  const readyJoins = [...joins, {}].findIndex((join) => !join.on);
  const loaded = useAnalysis(body, readyJoins);
  const { inputs: inputColumns, joined, output, warnings, knownJoins, fault } = loaded.value ?? NOTHING_KNOWN;
  const isCurrent = loaded.isCurrent && !loaded.error;
  const areJoinsSound = knownJoins === joins.length;
  const counted = useLoad(
    async (signal) => (areJoinsSound ? multiplications(body, signal) : undefined),
    [upToJoin(body, joins.length), areJoinsSound, state.revision],
    SETTLING_MILLISECONDS,
  );
  const multiplying = counted.isCurrent && !counted.error ? counted.value : undefined;
  useRefitting(isCurrent && areJoinsSound ? joined[joins.length] : undefined);

  /** @param {number} card */
  const faultIn = (card) =>
    fault && cardOf(fault.pointer, joins.length) === card && html`<${Failure} error=${fault} />`;
  /** @type {(position: number, label: string) => unknown} */
  const input = (position, label) => html`
    <${Input} label=${label} position=${position} input=${inputs[position]} alias=${aliasesOf(inputs)[position]}
      columns=${inputColumns[position] ?? []} datasets=${datasets} />`;
  const joinCards = joins.map((_, n) => {
    const left = { name: n ? "the result so far" : labels[0], columns: joined[n] ?? [] };
    const right = { name: labels[n + 1], columns: inputColumns[n + 1] ?? [] };
    const found = multiplying?.find(({ position }) => position === n);
    return html`
      <section class="card" aria-label=${`Join ${n + 1}`}>
        <div class="halves">${n === 0 && input(0, "Start with")}${input(n + 1, n ? "Then join" : "Join")}</div>
        <${Join} position=${n} sides=${{ left, right }} areSidesCurrent=${isCurrent && knownJoins >= n} body=${knownJoins > n ? body : null} />
        ${faultIn(n)}
        ${found && html`<${Multiplies} found=${found} />`}
        <${Quiet} class="quiet corner" click=${() => changeSpec({ joins: joins.toSpliced(n, 1) })}>Remove this join<//>
      </section>`;
  });
  const unused = datasets.map(referenceOf).find((name) => !inputs.some(({ dataset }) => dataset === name));
  const addJoin = () => changeSpec({ joins: [...joins, newJoin(unused ?? referenceOf(datasets[0]))] });
  const stem = stemOf(...labels);
  const editing = { target: spec, change: changeSpec, columns: joined[joins.length] ?? [], output, connections };
  const finishing = FINISHING.filter(({ fields }) => !fields.includes("send_to") || connections.length || spec.send_to);
  return html`
    ${joins.length ? joinCards : html`<section class="card">${input(0, "Start with")}</section>`}
    <section class="card" aria-label="Result">
      <${Extras} label="Filter or total the rows" extras=${SHAPING} ...${editing} />
      <${Columns} ...${editing} />
      <${Extras} label="Sort, thin out or save the result" extras=${finishing} stem=${`${stem.slice(0, 120)}_result`} ...${editing} />
      ${faultIn(joins.length)}
      <${Loading} from=${loaded}>${() => html`<${Warnings} list=${warnings} />`}<//>
      <${Run} body=${body} stem=${stem} isReady=${readyJoins === joins.length} counted=${multiplying}>
        <button disabled=${!datasets.length} onClick=${addJoin}>Join another dataset</button>
      <//>
      <${AsJson} body=${body} />
    </section>`;
}

/** @param {Dataset[]} datasets */
const namesOf = (datasets) => datasets.map(referenceOf).sort().join();

export function BuilderPage() {
  /** @type {import("../core/view.js").Loaded<Known>} */
  const loaded = useLoad(async () => {
    const [datasets, connections] = await Promise.all([allDatasets(), allConnections()]);
    // Settling a doubt adds no dataset, and must not replace the draft that asked.
    if (!loaded.value || namesOf(loaded.value.datasets) !== namesOf(datasets)) resume(datasets);
    return { datasets, connections: connections.filter(({ write }) => write) };
  }, [state.revision]);
  /** @param {Known} known */
  const show = (known) =>
    state.draft
      ? html`<${Builder} key=${state.draft.id} ...${known} />`
      : html`<${Empty} title="Nothing to join yet"><a href="#/datasets">Add some files first</a><//>`;
  const datasets = loaded.value?.datasets ?? [];
  return html`
    <div class="row spread">
      <h1>Join</h1>
      ${state.draft?.isEdited && datasets.length > 0 && html`<${Quiet} click=${() => startOver(datasets)}>Start over<//>`}
    </div>
    <${Loading} from=${loaded}>${show}<//>`;
}
