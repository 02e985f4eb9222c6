// The fields of a plugin's parameters, from what it declares.

import { field, input, select } from "../forms.js";
import { asText } from "../json.js";

/** @import { Parameter, Plugin } from "../types.js" */

/** A key may be written with underscores. @param {Record<string, unknown>} table */
export const dashed = (table) =>
  Object.fromEntries(Object.entries(table).map(([key, value]) => [key.replaceAll("_", "-"), value]));

/** @param {Plugin} [plugin] */
export const parameterNames = (plugin) => plugin?.parameters.map(({ name }) => name) ?? [];

/** Each control is called `prefix.NAME`. @param {Plugin | undefined} plugin @param {string} prefix @param {Record<string, unknown>} values */
export const parameterFields = (plugin, prefix, values) =>
  plugin?.parameters.map((parameter) => parameterField(parameter, prefix, dashed(values)[parameter.name])) ?? [];

/** @param {Parameter} parameter @param {string} prefix @param {unknown} value */
function parameterField(parameter, prefix, value) {
  const { name, type, list, required } = parameter;
  const control = `${prefix}.${name}`;
  const usual = asText(parameter.default);
  // A plugin's help is written for a terminal, where other settings are flags.
  const help = parameter.help.replace(/--data\b/g, "data set's").replace(/--([a-z][a-z-]*)/g, "“$1”");
  const choices = type === "boolean" ? ["true", "false"] : parameter.choices;
  if (choices.length > 0 && !list) {
    const unset = required ? "Choose" : `Default${usual && ` (${usual})`}`;
    return field(name, Object.assign(select(control, [["", unset], ...choices], asText(value)), { required }), help);
  }
  const hints = [
    help,
    list && "Several go with commas",
    choices.length > 0 && `Of: ${choices.join(", ")}`,
    required && "Required",
  ];
  return field(name, input(control, value, { required, placeholder: usual }), hints.filter(Boolean).join(". "));
}
