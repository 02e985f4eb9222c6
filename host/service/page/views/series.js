// The list of series, and the form for one.

import { get, items, send } from "../api.js";
import { labelsText } from "../benchmark.js";
import { h, noted, row, table } from "../dom.js";
import { checkbox, countInput, field, form, group, input, labelsArea, linesArea, select } from "../forms.js";

/** @import { Visit } from "../dom.js" */
/** @import { Entries } from "../forms.js" */
/** @import { Filter, Series, Target, Team } from "../types.js" */

/** @type {["search" | "model_name" | "dataset_name" | "profile" | "gpu_summary", string][]} */
const TEXT_FILTERS = [
  ["search", "Name holds"],
  ["model_name", "Model"],
  ["dataset_name", "Data set"],
  ["profile", "Profile"],
  ["gpu_summary", "GPUs"],
];

/** @param {Series} series @param {Target[]} targets */
export function filterText({ filter }, targets) {
  const target = targets.find(({ id }) => id === filter.target_id)?.name ?? `#${filter.target_id}`;
  const parts = [
    labelsText(filter.labels),
    filter.target_id !== null && `Target: ${target}`,
    ...TEXT_FILTERS.map(([key, label]) => filter[key] && `${label}: ${filter[key]}`),
  ];
  return parts.filter(Boolean).join(" · ") || "All of the team's runs";
}

export async function seriesListView() {
  /** @type {[Series[], Target[]]} */
  const [all, targets] = await Promise.all([items("/series"), items("/targets")]);
  return [
    row(h("h1", {}, "Series"), h("a", { className: "button primary", href: "#/edit-series" }, "New series")),
    table(
      all,
      [
        ["Name", ({ id, name, team }) => noted(h("a", { href: `#/series/${id}` }, name), team)],
        ["Filter", (series) => filterText(series, targets)],
        [
          "Gates",
          ({ gates, baseline_id }) => noted(gates.join(", "), baseline_id !== null && `against #${baseline_id}`),
          "short",
        ],
      ],
      "There is no series yet. A series follows one benchmark over time, and shows where it changed.",
    ),
  ];
}

/** The filter of the list that the user came from. @param {URLSearchParams} query @returns {Filter} */
function filterIn(query) {
  const labels = query
    .getAll("label")
    .map((label) => [label.slice(0, label.indexOf("=")), label.slice(label.indexOf("=") + 1)]);
  return {
    search: query.get("search"),
    model_name: query.get("model_name"),
    dataset_name: query.get("dataset_name"),
    profile: query.get("profile"),
    gpu_summary: query.get("gpu_summary"),
    target_id: Number(query.get("target_id")) || null,
    labels: Object.fromEntries(labels),
  };
}

/** @param {Visit} visit */
export async function seriesFormView({ me, parts, query }) {
  /** @type {?Series} */
  const edited = parts[1] ? await get(`/series/${Number(parts[1])}`) : null;
  /** @type {[Target[], Team[]]} */
  const [targets, teams] = await Promise.all([items("/targets"), me.is_admin && !edited ? items("/teams") : []]);
  const filter = edited?.filter ?? filterIn(query);

  /** @param {Entries} entries */
  async function store(entries) {
    const series = {
      name: entries.text("name"),
      team: edited?.team ?? entries.text("team") ?? me.team,
      filter: {
        ...entries.filled(
          "filter",
          TEXT_FILTERS.map(([key]) => key),
        ),
        target_id: entries.count("filter.target_id"),
        labels: entries.labels("filter.labels"),
      },
      baseline_id: entries.count("baseline_id"),
      gates: entries.lines("gates"),
      strict: entries.has("strict"),
    };
    const response = await (edited ? send("PATCH", `/series/${edited.id}`, series) : send("POST", "/series", series));
    location.hash = `#/series/${(await response.json()).id}`;
    return "Saved.";
  }

  /** @type {Map<string, string>} */
  const targetChoices = new Map([["", "Any"]]);
  // A target that is gone must not quietly become any target.
  if (filter.target_id !== null) targetChoices.set(String(filter.target_id), `#${filter.target_id}`);
  for (const { id, name } of targets) targetChoices.set(String(id), name);
  return [
    h("h1", {}, edited ? "Change a series" : "New series"),
    form(
      "Save",
      store,
      group(
        "Series",
        field("Name", input("name", edited?.name, { required: true })),
        teams.length > 0 &&
          field("Team", select("team", teams.map(({ name }) => name).toReversed()), "Whose runs it holds"),
      ),
      group(
        "Which of the team's completed runs it holds",
        field(
          "Labels",
          labelsArea("filter.labels", filter.labels),
          "One KEY=VALUE on each line. A run needs all of them",
        ),
        field("Target", select("filter.target_id", [...targetChoices], String(filter.target_id))),
        ...TEXT_FILTERS.map(([key, label]) => field(label, input(`filter.${key}`, filter[key]))),
      ),
      group(
        "What each run is held to",
        field("Gates", linesArea("gates", edited?.gates), "One on each line, such as e2e.p50>5% or throughput>3%"),
        field(
          "Baseline",
          countInput("baseline_id", edited?.baseline_id),
          "A run's number. You can also choose it on the series' page",
        ),
        checkbox("Fail a run that has too few requests to tell", "strict", "on", edited?.strict ?? false),
      ),
    ),
  ];
}
