// The types of join, each as a picture and in plain words.

import { h } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
/** The left circle's own part, the shared part, and the right circle's own part. */
const AREAS = [
  "M26 6.5a14 14 0 1 0 0 23a14 14 0 0 1 0-23",
  "M26 6.5a14 14 0 0 1 0 23a14 14 0 0 1 0-23",
  "M26 6.5a14 14 0 1 1 0 23a14 14 0 0 0 0-23",
];
const GRID = [8, 18, 28].flatMap((y) => [8, 18, 28].map((other) => `M10 ${y}L42 ${other}`)).join("");

/** @type {Record<string, {title: string, kept: number[], words: (left: string, right: string) => string}>} */
const KINDS = {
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

/** @param {string} kind */
function picture(kind) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 52 36");
  svg.ariaHidden = "true";
  (kind === "cross" ? [GRID] : AREAS).forEach((outline, area) => {
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("d", outline);
    if (KINDS[kind].kept.includes(area)) path.classList.add("kept");
    if (area === 2 && (kind === "semi" || kind === "anti")) path.setAttribute("stroke-dasharray", "2 3");
  });
  return svg;
}

/**
 * @param {string} id
 * @param {string} chosen
 * @param {[string, string]} sides their names
 * @param {(kind: string) => unknown} change
 */
export function kindPicker(id, chosen, sides, change) {
  const option = (/** @type {string} */ kind) => {
    const radio = h("input", {
      id: `${id}-${kind}`,
      type: "radio",
      name: id,
      class: "unseen",
      checked: kind === chosen,
      change: () => change(kind),
    });
    return h("label", "kind", radio, picture(kind), KINDS[kind].title, h("span", "faint", kind));
  };
  const options = h("div", "kinds", ...Object.keys(KINDS).map(option));
  return h("fieldset", {}, h("legend", {}, "Rows to keep"), options, h("p", {}, KINDS[chosen].words(...sides)));
}
