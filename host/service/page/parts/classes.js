// The part of a form that describes classes of traffic.

import { button, h, row } from "../dom.js";
import { field, group, input, jsonArea, namedGroup, select } from "../forms.js";
import { asText, isTable } from "../json.js";
import { dashed } from "./parameters.js";

/** @import { Entries } from "../forms.js" */
/** @import { Dataset } from "../types.js" */

/** The keys that have a control of their own: each with its label and help. */
const KEYS = [
  ["name", "Class name", ""],
  ["share", "Share", "Of the profile's load. It is 1 by default"],
  ["rate", "Fixed rate", "Requests a second, in place of a share"],
  ["streams", "Fixed streams", "In place of a share"],
  ["model", "Class model", "One of the target's other models"],
  ["data", "Class data set", ""],
  ["prompt-tokens", "Class input tokens", ""],
  ["output-tokens", "Class output tokens", ""],
  ["slo", "Class objectives", "Such as ttft=500ms,tpot=40ms"],
];
const NAMES = KEYS.map(([key]) => key);

/** The service names a class's problems in this way. @param {number} place */
const prefixAt = (place) => `scenario.class[${place}]`;

/**
 * `unshown` has those of the earlier classes that are written as text.
 * @param {Dataset[]} datasets @param {unknown} earlier A clone's `class`.
 */
export function classFields(datasets, earlier) {
  const list = h("div", { className: "stack" });

  function renumber() {
    [...list.children].forEach((fields, place) => {
      fields.querySelector("legend")?.replaceChildren(`Class ${place + 1}`);
      for (const control of fields.querySelectorAll("[name]")) {
        control.setAttribute("name", control.getAttribute("name")?.replace(/^[^\]]*\]/, prefixAt(place)) ?? "");
      }
    });
  }

  /** @param {Record<string, unknown>} values */
  function add(values) {
    const further = dashed(values);
    if (isTable(further.slo)) further.slo = Object.entries(further.slo).map((pair) => pair.join("="));
    const fields = KEYS.map(([key, label, help]) => {
      const name = `${prefixAt(0)}.${key}`;
      const value = isTable(further[key]) ? undefined : further[key];
      if (value !== undefined) delete further[key];
      const names = new Set([...datasets.map((dataset) => dataset.name), ...(value ? [asText(value)] : [])]);
      const control =
        key === "data"
          ? select(name, [["", "The run's"], ...names], value)
          : input(name, value, { required: key === "name" });
      return field(label, control, help);
    });
    const rest = field("Further keys of the class", Object.assign(jsonArea(prefixAt(0), further), { rows: 1 }));
    const remove = button("Remove the class", () => {
      element.remove();
      renumber();
    });
    const element = group("Class", ...fields, rest, row(remove));
    list.append(element);
    renumber();
    return element;
  }

  /** @param {Entries} entries */
  const read = (entries) =>
    [...list.children].map((_, place) => ({
      ...entries.json(prefixAt(place), {}),
      ...entries.filled(prefixAt(place), NAMES),
    }));

  const given = [earlier ?? []].flat();
  given.filter(isTable).forEach(add);
  const help = h(
    "p",
    { className: "dim" },
    "Each class is one kind of traffic, with figures of its own. What it leaves empty, it takes from the run.",
  );
  const adding = button("Add a class", () => add({}).querySelector("input")?.focus());
  const element = namedGroup("Classes", "scenario.class", help, list, row(adding));
  return { element, read, unshown: given.filter((entry) => !isTable(entry)) };
}
