// What a capacity search, a replay of agents and a tuning found. Each is known by its shape, as in a report.

import { figure, percent } from "../benchmark.js";
import { facts, h } from "../dom.js";
import { asText } from "../json.js";
import { section } from "./breakdown.js";

/** @import { Report, Stage } from "../types.js" */
/**
 * @typedef {{ name: string, score: ?number, score_error: ?number, is_lower_bound: boolean, confirmed_rate: ?number,
 *   standing: ?string, reason: ?string, doubt: ?string, commands: string[] }} Setting
 */

/** @type {Record<string, string>} */
const SCORES = { cost: "Goodput for its cost", gpu: "Goodput for each GPU", goodput: "Goodput" };

/** A published report may hold anything. @param {unknown} value */
const number = (value) => (typeof value === "number" ? value : null);

/** @param {Report} report */
export function capacityAnswer({ conclusion }) {
  if (!conclusion?.rate_unit) return [];
  /** @param {unknown} value */
  const rate = (value) => number(value) !== null && `${figure(number(value))} ${asText(conclusion.rate_unit)}`;
  const binding = [conclusion.binding_class, conclusion.binding_objective].filter(Boolean).map(asText).join(": ");
  const answer = facts([
    ["Confirmed", rate(conclusion.best_rate) || "No rate"],
    ["Likeliest capacity", rate(conclusion.likely_rate)],
    ["Lowest that failed", rate(conclusion.lowest_failing_rate)],
    ["Target attainment", percent(number(conclusion.target_attainment))],
    ["Objective that binds", binding],
    ["Demand", rate(conclusion.demand)],
    ["Replicas for it", asText(conclusion.replicas)],
    ["Cost of a million good tokens", figure(number(conclusion.cost_per_million_good_tokens))],
  ]);
  return [h("h2", {}, "Capacity"), h("section", { className: "card", ariaLabel: "Capacity" }, answer)];
}

/** @type {[string, (stage: Stage) => string | undefined][]} */
const SESSION_FIGURES = [
  ["Started", ({ sessions }) => asText(sessions?.started)],
  ["Finished", ({ sessions }) => asText(sessions?.finished)],
  ["Failed", ({ sessions }) => asText(sessions?.failed)],
  ["Cut off", ({ sessions }) => asText(sessions?.cut_off)],
  ["Duration p50 s", ({ sessions }) => figure(number(sessions?.duration_s?.p50))],
  ["Cached", ({ cache }) => percent(cache?.cached_share)],
  ["Ideally cached", ({ cache }) => percent(cache?.ideal_share)],
];

/** @param {Report} report */
export function sessionsAnswer({ stages }) {
  const played = stages.filter((stage) => stage?.sessions).map((stage) => ({ ...stage, name: asText(stage.label) }));
  return section("Sessions", played, SESSION_FIGURES);
}

/** @param {{ rank_by: string, ranking: Setting[] }} tuning The content of tune.json. */
export function tuningAnswer({ rank_by, ranking }) {
  /** @type {[string, (setting: Setting) => string | undefined][]} */
  const columns = [
    [SCORES[rank_by] ?? "Score", ({ score }) => figure(score)],
    ["Noise", noiseOf],
    ["Confirmed rate", ({ confirmed_rate }) => figure(confirmed_rate)],
    ["Standing", ({ standing }) => standing ?? "no score"],
  ];
  const remarks = ranking.filter(({ reason, doubt }) => reason ?? doubt);
  const [best] = ranking;
  return [
    ...section("Ranking", ranking, columns),
    ...remarks.map(({ name, reason, doubt }) => h("p", { className: "warning" }, `${name}: ${reason ?? doubt}`)),
    ...(best?.score ? [h("h2", {}, "The best setting's command"), h("pre", {}, best.commands.join("\n"))] : []),
  ];
}

/** @param {Setting} setting */
function noiseOf({ score_error, is_lower_bound }) {
  if (is_lower_bound) return "or more";
  return score_error === null ? undefined : `±${Math.ceil(200 * score_error)}%`;
}
