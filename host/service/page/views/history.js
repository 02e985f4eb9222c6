// One series: its figures over time, where they changed, and each run's verdict.

import { follow, get, items, pause, refresher, send } from "../api.js";
import { badge, labelsText, when } from "../benchmark.js";
import { button, facts, h, noted, opener, redraw, remover, row, rowButton, table } from "../dom.js";
import { field, select } from "../forms.js";
import { rewriteAddress } from "../memory.js";
import { complain, confirmDone } from "../notices.js";
import { FIGURES, changeText, chart, valueText } from "../parts/chart.js";
import { filterText } from "./series.js";

/** @import { Child, Visit } from "../dom.js" */
/** @import { Change, History, Point, Series } from "../types.js" */

/** The table of runs has the first of the charts' figures. */
const FIGURES_IN_TABLE = 3;

/** @param {Visit} visit */
export async function historyView({ parts, query, signal, reload }) {
  const path = `/series/${Number(parts[1])}`;
  /** @type {Series} */
  const series = await get(path, signal);
  const content = h("div", { className: "stack" });
  const page = () => Number(query.get("page")) || 1;
  let shown = "";

  const refresh = refresher(async () => {
    /** @type {History} */
    const history = await get(`${path}/history?${query}`, signal);
    // No event says that a run has been read, unless that gave it a verdict.
    if (history.points.at(-1)?.figures.length === 0) setTimeout(() => refresh().catch(complain), 2000);
    if (JSON.stringify(history) === shown) return;
    shown = JSON.stringify(history);
    // A row that is replaced while it is pressed would lose the click.
    while (content.matches(":active")) await pause(50);
    redraw(content, ...contentOf(history));
  }, signal);

  /** @param {string} name @param {string | number} value */
  function choose(name, value) {
    query.set(name, String(value));
    rewriteAddress(`#${path}?${query}`);
    return refresh().catch(complain);
  }

  /** @param {Point} point */
  async function makeBaseline({ id, name }) {
    await send("PATCH", path, { baseline_id: id });
    confirmDone(`“${name}” is now the baseline.`);
    reload();
  }

  /** @param {History} history @returns {Child[]} */
  function contentOf({ load, loads, points, has_older }) {
    const newer = Object.assign(
      button("Newer", () => choose("page", page() - 1)),
      { disabled: page() === 1 },
    );
    const older = Object.assign(
      button("Older", () => choose("page", page() + 1)),
      { disabled: !has_older },
    );
    if (points.length === 0) {
      return [
        h("p", { className: "card dim" }, "No completed benchmark of the team matches yet."),
        page() > 1 && row(newer),
      ];
    }
    const choice = select("load", loads, load);
    choice.onchange = () => choose("load", choice.value);
    const legend = "Each point is a run, with its 95% interval. A point opens its run, and a line compares two.";
    return [
      row(
        loads.length > 1 ? field("Load", choice) : load && h("p", {}, `At ${load}.`),
        h("p", { className: "dim" }, legend),
      ),
      changesOf(points),
      h("div", { className: "charts" }, ...[...FIGURES.keys()].map((name) => chart(name, points, series.baseline_id))),
      h("h2", {}, "Runs"),
      runsOf(series, points, makeBaseline),
      row(newer, older),
    ];
  }

  const baseline =
    series.baseline_id !== null && h("a", { href: `#/benchmarks/${series.baseline_id}` }, `#${series.baseline_id}`);
  const about = facts([
    ["Team", series.team],
    ["Filter", filterText(series, await items("/targets"))],
    ["Baseline", baseline || "None yet. Choose one of the runs"],
    [
      "Gates",
      series.gates.length > 0
        ? `${series.gates.join(", ")}${series.strict ? " (strict)" : ""}`
        : "None, so runs get no verdict",
    ],
  ]);
  // The stream opens with a comment, so the history is also read at first, and after any gap.
  follow("/benchmarks?state=completed&watch=true", signal, () => refresh().catch(complain)).catch(complain);
  const toList = () => (location.hash = "#/series");
  return [
    row(
      h("h1", {}, series.name),
      opener("Change", series.name, `#/edit-series/${series.id}`),
      remover("Delete", series.name, path, toList, "Its benchmarks stay."),
    ),
    h("section", { className: "card" }, about),
    content,
  ];
}

/** @param {Point[]} points */
function changesOf(points) {
  const changed = points.filter(({ changes }) => changes.length > 0).toReversed();
  const lines = changed.map((point) => {
    const before = points.find(({ id }) => id === point.previous_id);
    const labels = Object.entries(point.labels).filter(([key, value]) => before && before.labels[key] !== value);
    return noted(
      h(
        "span",
        {},
        "From ",
        h("a", { href: `#/benchmarks/${point.id}` }, point.name),
        `, ${when(point.started_at)}: `,
        listOf(
          "worse",
          point.changes.filter(({ is_worse }) => is_worse),
        ),
        listOf(
          "better",
          point.changes.filter(({ is_worse }) => !is_worse),
        ),
        h("a", { href: `#/compare?ids=${point.previous_id},${point.id}` }, "Compare with the run before"),
      ),
      labels.map(([key, value]) => `${key} went from ${before?.labels[key] ?? "none"} to ${value}`).join(", "),
    );
  });
  const none = h("p", {}, "No figure has changed beyond the noise in these runs.");
  return h("section", { className: "card changes", ariaLabel: "Changes" }, ...(lines.length > 0 ? lines : [none]));
}

/** @param {"worse" | "better"} direction @param {Change[]} changes */
function listOf(direction, changes) {
  const texts = changes.map((change) => `${change.figure} (${changeText(change)})`);
  return texts.length > 0 && h("span", { className: direction }, `${direction} in ${texts.join(", ")}. `);
}

/** @param {Series} series @param {Point[]} points @param {(point: Point) => unknown} makeBaseline */
function runsOf(series, points, makeBaseline) {
  /** @param {Point} point @param {string} name */
  const readingOf = (point, name) => point.figures.find(({ figure }) => figure === name);
  const shown = [...FIGURES]
    .filter(([name]) => points.some((point) => readingOf(point, name)))
    .slice(0, FIGURES_IN_TABLE);
  const gates = new URLSearchParams({ fail_on: series.gates.join(","), strict: String(series.strict) });

  /** @param {Point} point */
  function verdictOf({ id, verdict, baseline_id }) {
    if (id === series.baseline_id) return "Baseline";
    return verdict && h("a", { href: `#/compare?ids=${baseline_id},${id}&${gates}` }, badge(verdict));
  }

  /** @param {Point} point */
  const actionsOf = (point) =>
    row(
      point.previous_id !== null &&
        opener("Compare", `${point.name} with the run before`, `#/compare?ids=${point.previous_id},${point.id}`),
      point.id !== series.baseline_id && rowButton("Make baseline", point.name, () => makeBaseline(point)),
    );

  /** @type {[string, (point: Point) => Child, string?][]} */
  const columns = [
    [
      "Name",
      ({ id, name, started_at, labels }) =>
        noted(h("a", { href: `#/benchmarks/${id}` }, name), when(started_at), labelsText(labels)),
    ],
    ["Verdict", verdictOf, "tight"],
  ];
  for (const [name, title] of shown) {
    columns.push([title, (point) => valueText(name, readingOf(point, name)?.value ?? null), "number"]);
  }
  return table(points.toReversed(), [...columns, ["", actionsOf, "tight"]], "");
}
