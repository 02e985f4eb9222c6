// What several views show of a benchmark, and do with it.

import { save, send } from "./api.js";
import { h } from "./dom.js";
import { confirmDone } from "./notices.js";

/** @import { Benchmark, Caller, Labels } from "./types.js" */

export const STATES = ["pending", "queued", "running", "completed", "stopped", "error"];
/** From the worst to the best. */
const VERDICTS = ["FAIL", "UNDECIDED", "PASS"];

/** @param {Benchmark} benchmark */
export const isActive = ({ state }) => STATES.indexOf(state) < 3;

/** @param {Caller} me @param {{ team: ?string }} owned */
export const mayChange = (me, { team }) => team !== null && (me.is_admin || me.team === team);

/** @param {?string} [verdict] */
export const badge = (verdict) => verdict && h("span", { className: `verdict ${verdict.toLowerCase()}` }, verdict);

/** @param {Benchmark} benchmark */
export function stateOf({ state, progress, verdicts = [] }) {
  const bar =
    state === "running" &&
    h("progress", { max: 100, ariaLabel: "Progress", ...(progress === null ? {} : { value: progress }) });
  const worst = VERDICTS.find((word) => verdicts.some(({ verdict }) => verdict === word));
  return h("div", {}, h("span", { className: `state ${state}` }, state), bar, badge(worst));
}

/** @param {Labels} labels */
export const labelsText = (labels) =>
  Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(" · ");

/** Nothing for what was not measured. @param {?number} [value] */
export function figure(value) {
  const digits =
    (value ?? 0) < 100 ? { minimumSignificantDigits: 3, maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return value?.toLocaleString("en", digits);
}

/** Rounded down, so that only a perfect share reads as 100%. @param {?number} [share] */
export const percent = (share) =>
  typeof share === "number" ? `${(Math.floor(share * 1000 + 1e-9) / 10).toFixed(1)}%` : undefined;

/** @param {?string} time */
export const when = (time) =>
  time && new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number[]} ids */
export async function exportAll(ids) {
  await save(await send("POST", "/benchmarks/export", { ids }), "benchmarks.yaml");
  confirmDone("Exported to benchmarks.yaml.");
}

/**
 * The confirmation names each one. False if the user thinks better of it.
 * @param {Benchmark[]} benchmarks @param {(id: number) => void} [onDeleted]
 */
export async function deleteAll(benchmarks, onDeleted) {
  const what = benchmarks.length === 1 ? "1 benchmark" : `${benchmarks.length} benchmarks`;
  const names = benchmarks.map(({ id, name }) => `#${id} ${name}`).join("\n");
  if (!confirm(`Delete ${what}, with all that was measured?\n\n${names}`)) return false;
  for (const { id } of benchmarks) {
    await send("DELETE", `/benchmarks/${id}`);
    onDeleted?.(id);
  }
  confirmDone(`Deleted ${what}.`);
  return true;
}
