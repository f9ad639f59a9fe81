// Matching by similar text.

import { DEFAULT_THRESHOLD } from "../core/spec.js";
import { state } from "../core/store.js";
import { html, useLoad } from "../core/view.js";
import { count, number } from "../core/words.js";
import { Amount, Text } from "../ui/controls.js";
import { Loading } from "../ui/notices.js";
import { Scores } from "../ui/scores.js";
import { reportOn } from "./analysis.js";
import { upToJoin } from "./body.js";
import { within } from "./extras.js";
import { Keys, newKey } from "./keys.js";

const DRAGGING_MILLISECONDS = 300;

/** @param {EditorProps} props `body` is null while the job up to this join has a fault */
function Fuzzy(props) {
  const { sides, body, position } = props;
  const field = within(props, "fuzzy");
  const threshold = field("threshold", DEFAULT_THRESHOLD);
  const loaded = useLoad(
    (signal) => (body ? reportOn(body, position, signal) : new Promise(() => {})),
    [body && upToJoin(body, position + 1), state.revision],
    DRAGGING_MILLISECONDS,
  );
  /** @param {JoinReport} report */
  const show = ({ fuzzy, left }) =>
    fuzzy &&
    html`
      <${Scores} report=${fuzzy} threshold=${threshold.value} change=${threshold.change} />
      <p class="faint" role="status">
        ${loaded.isCurrent ? `Matched: ${number(left.matched_rows)} of ${count(left.rows, "row")}.` : "Counting…"}
      </p>`;
  return html`
    <${Keys} keys=${field("on").value} sides=${sides} least=${1} change=${field("on").change} />
    <div class="stack"><${Loading} from=${loaded}>${show}<//></div>
    <div class="row fields">
      <${Amount} label="Lead over the next best" placeholder="0.1" max="1" ...${field("margin")} />
      <${Amount} label="Candidates for each row" placeholder="1" step="1" ...${field("top")} />
      <${Text} label="New column with the score" placeholder="None" ...${field("score", "")} />
    </div>`;
}

/** @type {Extra} */
export const FUZZY = {
  title: "Similar text",
  fields: ["fuzzy"],
  // The last key becomes the fuzzy one, and the others stay exact.
  start({ target: { on = [] }, sides, isFallback }) {
    /** @param {Spec} key */
    const isText = (key) =>
      sides.left.columns.some((/** @type {Column} */ own) => own.name === key.left && own.type === "text");
    const key = on.findLast(isText) ?? newKey(sides, (type) => type === "text");
    const others = on.length > 1 ? on.filter((/** @type {Spec} */ own) => own !== key) : [];
    return { on: others, fuzzy: { on: [key], score: isFallback ? undefined : "score" } };
  },
  end: ({ target }) => ({ on: [...target.on, ...target.fuzzy.on] }),
  Editor: Fuzzy,
};
