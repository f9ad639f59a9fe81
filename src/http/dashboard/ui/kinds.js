// The types of join, each as a picture and in plain words.

import { html, useId } from "../core/view.js";

/** The left circle's own part, the shared part, and the right circle's own part. */
const AREAS = [
  "M26 6.5a14 14 0 1 0 0 23a14 14 0 0 1 0-23",
  "M26 6.5a14 14 0 0 1 0 23a14 14 0 0 1 0-23",
  "M26 6.5a14 14 0 1 1 0 23a14 14 0 0 0 0-23",
];
const GRID = [8, 18, 28].flatMap((y) => [8, 18, 28].map((other) => `M10 ${y}L42 ${other}`)).join("");

/** @type {Record<string, {title: string, kept: number[], words: (left: string, right: string) => string}>} */
export const KINDS = {
  left: {
    title: "All on the left",
    kept: [0, 1],
    words: (a, b) => `Every row of ${a}, with the columns of ${b} where it has a match.`,
  },
  inner: {
    title: "Only matches",
    kept: [1],
    words: (a, b) => `Only the rows that ${a} and ${b} have in common, with the columns of both.`,
  },
  right: {
    title: "All on the right",
    kept: [1, 2],
    words: (a, b) => `Every row of ${b}, with the columns of ${a} where it has a match.`,
  },
  full: {
    title: "Everything",
    kept: [0, 1, 2],
    words: (a, b) => `Every row of ${a} and of ${b}, side by side where they match.`,
  },
  semi: {
    title: "Has a match",
    kept: [1],
    words: (a, b) => `The rows of ${a} that have a match in ${b}, once each, with no columns added.`,
  },
  anti: { title: "Has no match", kept: [0], words: (a, b) => `The rows of ${a} that have no match in ${b}.` },
  cross: { title: "Every pair", kept: [], words: (a, b) => `Each row of ${a} with each row of ${b}. It needs no key.` },
};

/** @param {{kind: string}} props */
function Picture({ kind }) {
  const addsNoColumns = kind === "semi" || kind === "anti";
  const paths = (kind === "cross" ? [GRID] : AREAS).map(
    (outline, area) => html`
      <path d=${outline} class=${KINDS[kind].kept.includes(area) ? "kept" : ""}
        stroke-dasharray=${area === 2 && addsNoColumns ? "2 3" : undefined} />`,
  );
  return html`<svg viewBox="0 0 52 36" aria-hidden="true">${paths}</svg>`;
}

/** @param {{value: string, sides: Sides, change: (kind: string) => void}} props */
export function KindPicker({ value, sides, change }) {
  const group = useId();
  const options = Object.entries(KINDS).map(
    ([kind, { title }]) => html`
      <label class="kind">
        <input type="radio" class="unseen" name=${group} checked=${kind === value} onChange=${() => change(kind)} />
        <${Picture} kind=${kind} />${title} <span class="faint">${kind}</span>
      </label>`,
  );
  return html`
    <fieldset>
      <legend>Rows to keep</legend>
      <div class="kinds">${options}</div>
      <p>${KINDS[value]?.words(sides.left.name, sides.right.name)}</p>
    </fieldset>`;
}
