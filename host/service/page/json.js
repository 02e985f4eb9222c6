// JSON whose whole numbers stay exact. A seed may be above 2^53, where JavaScript's numbers round.

const LONG_INTEGER = /^\d{16,}$/;

/** The type checker does not know these parts of JSON yet. @type {any} */
const EXACT_JSON = JSON;

/** A long integer comes as an object that `JSON.stringify` writes as it was. @param {string} text */
export function parseJson(text) {
  // Looking at each value takes long in a large report, so it is done only where it may matter.
  if (!/[^.\d]\d{16}/.test(text)) return JSON.parse(text);
  /** @param {string} _key @param {unknown} value @param {{ source?: string }} [context] */
  const keepExact = (_key, value, context) =>
    LONG_INTEGER.test(context?.source ?? "") ? EXACT_JSON.rawJSON(context?.source) : value;
  return EXACT_JSON.parse(text, keepExact);
}

/** What is no whole number stays text, which the service then refuses by its field. @param {?string} text */
export function wholeNumber(text) {
  if (text === null || !/^\d+$/.test(text)) return text;
  return LONG_INTEGER.test(text) ? EXACT_JSON.rawJSON(BigInt(text).toString()) : Number(text);
}

/** A value as a user would type it. @param {unknown} value @returns {string} */
export function asText(value) {
  if (value === null || value === undefined) return "";
  if (Array.isArray(value)) return value.map(asText).join(",");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** @param {unknown} value @returns {value is Record<string, unknown>} */
export const isTable = (value) => value?.constructor === Object;
