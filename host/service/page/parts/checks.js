// The part of a form that chooses checks.

import { h } from "../dom.js";
import { checkbox, group, namedGroup } from "../forms.js";
import { isTable } from "../json.js";
import { parameterFields, parameterNames } from "./parameters.js";

/** @import { Entries } from "../forms.js" */
/** @import { Plugin } from "../types.js" */

/**
 * `unshown` has those of the earlier checks that these fields cannot hold.
 * @param {Plugin[]} checks @param {unknown} earlier A clone's `check`.
 */
export function checkFields(checks, earlier) {
  const unshown = [earlier ?? []].flat();

  /** Gives the check's earlier parameters, if it was chosen. @param {string} name */
  function take(name) {
    const place = unshown.findIndex((check) => (isTable(check) ? check.name : check) === name);
    if (place < 0) return null;
    const [check] = unshown.splice(place, 1);
    return isTable(check) ? check : {};
  }

  const parts = checks.map((check) => {
    const values = take(check.name);
    const tick = checkbox(check.name, "check", check.name, values !== null);
    const summary = h("p", { className: "dim" }, check.summary);
    const details = group(
      `Check ${check.name}`,
      summary,
      ...parameterFields(check, `check.${check.name}`, values ?? {}),
    );
    // A control that is disabled is not sent, and is not required.
    const fit = () => (details.disabled = details.hidden = !tick.querySelector("input")?.checked);
    tick.onchange = fit;
    fit();
    return { tick, details };
  });

  /** @param {Entries} entries */
  const read = (entries) =>
    checks
      .filter(({ name }) => entries.getAll("check").includes(name))
      .map((check) => ({ ...entries.filled(`check.${check.name}`, parameterNames(check)), name: check.name }));

  const element = namedGroup(
    "Checks of each reply",
    "scenario.check",
    ...parts.map(({ tick }) => tick),
    ...parts.map(({ details }) => details),
  );
  return { element, read, unshown };
}
