// A benchmark's summary, taken apart by class, target, tag and check.

import { figure, percent } from "../benchmark.js";
import { h, table } from "../dom.js";

/** @import { Check, Part, Summary } from "../types.js" */

/** @param {number} [value] */
const count = (value) => value?.toLocaleString("en");

/** @type {[string, (part: Part) => string | undefined][]} */
const FIGURES = [
  ["OK", ({ succeeded }) => count(succeeded)],
  ["Failed", ({ failed }) => count(failed)],
  ["Cancelled", ({ cancelled }) => count(cancelled)],
  ["Requests/s", ({ requests_per_s }) => figure(requests_per_s)],
  ["Tokens/s", ({ output_tokens_per_s }) => figure(output_tokens_per_s)],
  ["TTFT p50 ms", ({ ttft_p50_ms }) => figure(ttft_p50_ms)],
  ["TTFT p99 ms", ({ ttft_p99_ms }) => figure(ttft_p99_ms)],
  ["TPOT p50 ms", ({ tpot_p50_ms }) => figure(tpot_p50_ms)],
  ["E2E p50 ms", ({ e2e_p50_ms }) => figure(e2e_p50_ms)],
  ["Attainment", ({ attainment }) => percent(attainment)],
];

/** @type {[string, (check: Check) => string | undefined][]} */
const VERDICTS = [
  ["Passed", ({ passed }) => count(passed)],
  ["Failed", ({ failed }) => count(failed)],
  ["Skipped", ({ skipped }) => count(skipped)],
];

/** A plain run has nothing to show here. @param {Summary} summary */
export function breakdown({ stage, classes, targets, tags, checks }) {
  return [
    ...section(`Classes in ${stage}`, classes ?? [], FIGURES),
    ...section(`Targets in ${stage}`, targets ?? [], FIGURES),
    ...section(`Tags in ${stage}`, tags ?? [], FIGURES),
    ...section(`Checks in ${stage}`, checks ?? [], VERDICTS),
  ];
}

/**
 * A figure that no row has gets no column.
 * @template {{ name: string }} Row
 * @param {string} title @param {Row[]} rows @param {[string, (row: Row) => string | undefined][]} figures
 */
export function section(title, rows, figures) {
  if (rows.length === 0) return [];
  /** @type {[string, (row: Row) => string | undefined, string?][]} */
  const columns = [["Name", ({ name }) => name]];
  for (const [heading, cell] of figures) {
    if (rows.some(cell)) columns.push([heading, cell, "number"]);
  }
  return [h("h2", {}, title), Object.assign(table(rows, columns, ""), { ariaLabel: title })];
}
