// The controls of one join in the builder.

import { checkbox, choice, h } from "./dom.js";
import { kindPicker } from "./kinds.js";

/** @typedef {{left: string, right: string}} Key */
/** @typedef {Key & {match_rate: number, relationship: string}} LikelyKey */
/** @typedef {{dataset: string, type: string, on: Key[], normalize: string[], multiple: string}} Step */
/** @typedef {{sides: [string, string], left: string[], right: string[], likely: LikelyKey[]}} Surroundings */

/** @type {Record<string, string>} */
export const NORMALIZE = {
  case: "letter case",
  trim: "spaces at the edges",
  accents: "accents",
  punctuation: "punctuation and spaces",
  zeros: "leading zeros",
};
/** @type {[string, string][]} */
const MULTIPLE = [
  ["all", "Use them all"],
  ["first", "Use the first, as a lookup does"],
  ["last", "Use the last"],
  ["pair", "Pair them off, one to one"],
];

/**
 * The controls change `step`, and then call `changed`.
 * @param {string} id
 * @param {Step} step
 * @param {Surroundings} surroundings
 * @param {() => unknown} changed
 */
export function stepControls(id, step, { sides, left, right, likely }, changed) {
  /** @param {Partial<Step>} changes */
  const set = (changes) => Object.assign(step, changes) && changed();
  const kinds = kindPicker(`${id}-type`, step.type, sides, (type) => set({ type }));
  if (step.type === "cross") return [kinds];

  const keys = step.on.map((key, n) => {
    /** @type {(side: keyof Key, names: string[], label: string) => HTMLElement} */
    const column = (side, names, label) =>
      choice(
        `${id}-${side}-${n}`,
        `Column of ${label}`,
        names.map((name) => [name, name]),
        key[side],
        (name) => set({ on: step.on.with(n, { ...key, [side]: name }) }),
      );
    const remove = h("button", { class: "quiet", click: () => set({ on: step.on.toSpliced(n, 1) }) }, "Remove key");
    const add = h(
      "button",
      { id: `${id}-add`, class: "quiet", click: () => set({ on: [...step.on, { left: left[0], right: right[0] }] }) },
      "Add a key",
    );
    return h(
      "div",
      "row fields",
      column("left", left, sides[0]),
      column("right", right, sides[1]),
      step.on.length > 1 && remove,
      n === step.on.length - 1 && add,
    );
  });
  const offers = likely.map(({ left, right, match_rate }, n) => {
    const rate = h("span", "faint", ` ${Math.floor(match_rate * 100)}% match`);
    return h(
      "button",
      { id: `${id}-likely-${n}`, click: () => set({ on: [{ left, right }] }) },
      `${left} = ${right}`,
      rate,
    );
  });
  const hint = h(
    "span",
    "faint",
    offers.length ? "Suggested from the values:" : "No two columns have a value in common as they stand.",
  );
  const ignored = Object.entries(NORMALIZE).map(([name, words]) =>
    checkbox(`${id}-${name}`, words, step.normalize.includes(name), (on) =>
      set({ normalize: on ? [...step.normalize, name] : step.normalize.filter((other) => other !== name) }),
    ),
  );
  const controls = h(
    "div",
    "stack",
    ...keys,
    h("div", "row", hint, ...offers),
    h("div", "row", h("span", "faint", "Ignore:"), ...ignored),
  );
  const multiple = choice(
    `${id}-multiple`,
    `Where several rows of ${sides[1]} match`,
    MULTIPLE,
    step.multiple,
    (multiple) => set({ multiple }),
  );
  return [
    h("fieldset", {}, h("legend", {}, "Rows match where these are equal"), controls),
    kinds,
    h("div", "row", multiple),
  ];
}
