// What the server says of a draft: the columns at each step, its first fault, and joins that multiply rows.

import { call, codeOf, Problem } from "../core/api.js";
import { asNumber, stringify } from "../core/json.js";
import { inputsOf } from "../core/spec.js";
import { state } from "../core/store.js";
import { useLoad, useMemo } from "../core/view.js";
import { ofInput, upToJoin } from "./body.js";

/**
 * @typedef {object} Analysis
 * @property {Column[][]} inputs the columns of each input
 * @property {Column[][]} joined the columns after no join, one join, and so on
 * @property {Column[]} output
 * @property {Warning[]} warnings
 * @property {number} knownJoins so many joins were planned this time. Later columns are those of an earlier draft.
 * @property {Problem} [fault]
 */

const TYPING_MILLISECONDS = 150;
const COUNTING_MILLISECONDS = 10_000;
/** A join must be confirmed where it gives more rows than this, and more than twice those of its sides. */
const MANY_ROWS = 10_000;

/**
 * @param {Spec} body
 * @param {number} readyJoins the others wait for a key
 * @param {(body: Spec) => Promise<Plan>} plan
 * @param {Analysis | undefined} last
 * @returns {Promise<Analysis>}
 */
async function analyse(body, readyJoins, plan, last) {
  /** @param {Spec} job */
  const columnsOf = (job) => plan(job).then(({ columns }) => columns);
  /** @param {Spec} input */
  const ownColumns = (input) =>
    columnsOf(ofInput(body, input, "unnest"))
      .catch(() => columnsOf(ofInput(body, input)))
      .catch(() => []);
  const inputs = await Promise.all(inputsOf(body).map(ownColumns));
  const joined = [inputs[0], ...(last?.joined.slice(1) ?? [])];
  /** @type {Analysis} */
  const found = { inputs, joined, output: last?.output ?? [], warnings: [], knownJoins: 0 };
  try {
    for (let count = 1; count <= readyJoins; count++) {
      joined[count] = await columnsOf(upToJoin(body, count));
      found.knownJoins = count;
    }
    if (readyJoins < body.joins.length) return found;
    const { columns, warnings } = await plan(body);
    return { ...found, output: columns, warnings };
  } catch (fault) {
    if (!(fault instanceof Problem) || codeOf(fault) === "unreachable") throw fault;
    return { ...found, fault };
  }
}

/**
 * @param {Spec} body
 * @param {number} readyJoins
 * @returns {import("../core/view.js").Loaded<Analysis>}
 */
export function useAnalysis(body, readyJoins) {
  // A plan of a connection's table reads that table, so none is asked for twice, unless a dataset has changed.
  const plans = useMemo(() => /** @type {Map<string, Plan>} */ (new Map()), [state.revision]);
  /** @param {Spec} job */
  async function plan(job) {
    const known = plans.get(stringify(job)) ?? (await call("POST", "/v1/plans", job));
    plans.set(stringify(job), known);
    return known;
  }
  /** @type {import("../core/view.js").Loaded<Analysis>} */
  const loaded = useLoad(
    () => analyse(body, readyJoins, plan, loaded.value),
    [body, readyJoins, state.revision],
    TYPING_MILLISECONDS,
  );
  return loaded;
}

/**
 * @param {Spec} body
 * @param {number} position of a join
 * @param {AbortSignal} signal
 * @returns {Promise<JoinReport>}
 */
export const reportOn = async (body, position, signal) =>
  (await call("POST", "/v1/reports", upToJoin(body, position + 1), { signal })).joins[position];

/**
 * @typedef {object} Multiplication
 * @property {number} position of the join
 * @property {JoinReport} [report] none where counting took too long
 * @property {boolean} isExplosive
 */

/** @param {Spec} join */
const mayMultiply = ({ type, multiple = "all", asof, fuzzy }) =>
  multiple === "all" && !asof && !fuzzy && !["semi", "anti"].includes(type);

/**
 * The joins that give more rows than their sides have. Counting ends at one that explodes, since the next would
 * have to make its rows.
 * @param {Spec} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<Multiplication[]>}
 */
export async function multiplications(body, signal) {
  const found = [];
  for (const [position, join] of body.joins.entries()) {
    if (!mayMultiply(join)) continue;
    const inTime = AbortSignal.any([AbortSignal.timeout(COUNTING_MILLISECONDS), ...(signal ? [signal] : [])]);
    const report = await reportOn(body, position, inTime).catch((error) => {
      if (signal?.aborted || !inTime.aborted) throw error;
    });
    if (!report) return [...found, { position, isExplosive: true }];
    const [rows, sides] = [asNumber(report.output_rows), report.left.rows + report.right.rows];
    const isExplosive = rows > Math.max(MANY_ROWS, 2 * sides);
    if (rows > sides) found.push({ position, report, isExplosive });
    if (isExplosive) break;
  }
  return found;
}
