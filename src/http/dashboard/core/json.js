// JSON whose numbers keep their digits. One that JavaScript would change is held as `{"#digits": "…"}`.

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
const HELD = /\{\s*"#digits":\s*"([\d.-]+)"\s*\}/g;

/** @param {string} token */
const isSafe = (token) => token[0] === '"' || /e|\.0$/i.test(token) || String(Number(token)) === token;

/** @param {string} text */
export const parse = (text) =>
  JSON.parse(text.replace(STRING_OR_NUMBER, (token) => (isSafe(token) ? token : `{"#digits":"${token}"}`)));

/**
 * @param {unknown} value
 * @param {number} [indent]
 */
export const stringify = (value, indent) => JSON.stringify(value, null, indent).replace(HELD, "$1");

/** @param {unknown} value */
export const asText = (value) => (typeof value === "string" ? value : stringify(value));

/** @param {unknown} value a number that may be held */
export const asNumber = (value) => Number(asText(value));
