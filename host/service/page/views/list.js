// The benchmarks, filtered, and kept up to date.

import { follow, get, items, pause, refresher } from "../api.js";
import { STATES, deleteAll, exportAll, figure, labelsText, mayChange, stateOf, when } from "../benchmark.js";
import { button, h, noted, redraw, row, table } from "../dom.js";
import { field, input, select } from "../forms.js";
import { rewriteAddress } from "../memory.js";
import { complain } from "../notices.js";

/** @import { Child, Visit } from "../dom.js" */
/** @import { Benchmark, Caller, Target } from "../types.js" */

const PER_PAGE = 25;

/** @type {[string, string][]} */
const ORDERS = [
  ["", "Newest"],
  ["created_at", "Oldest"],
  ["name", "Name"],
  ["-output_tokens_per_s", "Most tokens/s"],
  ["ttft_p50_ms", "Lowest TTFT"],
  ["tpot_p50_ms", "Lowest TPOT"],
];

/** @param {Visit} visit */
export async function listView({ me, query, signal, memory }) {
  if (!memory.has("chosen")) memory.set("chosen", new Map());
  const selection = selectionOf(me, memory.get("chosen"));
  const results = h("div");
  const place = h("span", { className: "dim", role: "status" });
  const saveSeries = h("a", { className: "button" }, "Save as a series");
  const page = () => Number(query.get("page")) || 1;
  const previous = button("Previous", () => turnTo(page() - 1));
  const next = button("Next", () => turnTo(page() + 1));
  let watching = new AbortController();

  const refresh = refresher(async () => {
    const { items, pagination } = await get(`/benchmarks?${query}&perPage=${PER_PAGE}`, signal);
    const more = pagination.totalIsExact ? "" : " or more";
    const whenEmpty = query.size > 0 ? "No benchmark matches." : "There is no benchmark yet.";
    // A row that is replaced while it is pressed would lose the click.
    while (results.matches(":active")) await pause(50);
    selection.show(items);
    redraw(results, table(items, [["", selection.checkbox, "tight"], ...COLUMNS], whenEmpty));
    place.textContent = `Page ${page()} of ${Math.max(pagination.totalPages, 1)}${more}, ${pagination.total}${more} in all`;
    previous.disabled = page() === 1;
    next.disabled = page() >= pagination.totalPages;
  }, signal);

  /** @param {number} number */
  function turnTo(number) {
    if (number > 1) query.set("page", String(number));
    else query.delete("page");
    rewriteAddress(`#/benchmarks?${query}`);
    saveSeries.href = `#/edit-series?${query}`;
    watching.abort();
    watching = new AbortController();
    // The stream opens with a comment, so the page is also read after any gap in it.
    const changes = AbortSignal.any([signal, watching.signal]);
    follow(`/benchmarks?${query}&watch=true`, changes, () => refresh().catch(complain)).catch(complain);
  }

  const filters = filterForm(query, await items("/targets"), (changed) => {
    query = changed;
    turnTo(1);
  });
  signal.throwIfAborted();
  turnTo(page());
  return [
    row(
      h("h1", {}, "Benchmarks"),
      saveSeries,
      h("a", { className: "button", href: "#/import" }, "Import"),
      h("a", { className: "button primary", href: "#/new" }, "New benchmark"),
    ),
    filters,
    selection.actions,
    results,
    row(previous, next, place),
  ];
}

/**
 * A choice outlasts a filter, so that runs from several pages can be compared. Only those that are shown are deleted.
 * @param {Caller} me @param {Map<number, Benchmark>} chosen
 */
function selectionOf(me, chosen) {
  /** @type {Benchmark[]} */
  let shown = [];
  const ids = () => [...chosen.keys()].sort((one, other) => one - other);
  const chosenAndShown = () => shown.filter(({ id }) => chosen.has(id));
  const compare = button("Compare", () => (location.hash = `#/compare?ids=${ids()}`));
  const exporting = button("Export", () => exportAll(ids()));
  const deleting = button("Delete", () => deleteAll(chosenAndShown(), (id) => chosen.delete(id)).finally(update));
  const hint = h("span", { className: "dim" });
  const actions = row(compare, exporting, deleting, button("Select none", clear), hint);

  function clear() {
    for (const id of ids()) {
      const box = document.getElementById(`choose-${id}`);
      if (box instanceof HTMLInputElement) box.checked = false;
    }
    chosen.clear();
    update();
  }

  function update() {
    const deletable = chosenAndShown();
    const hidden = chosen.size - deletable.length;
    compare.disabled = chosen.size < 2;
    exporting.disabled = chosen.size === 0;
    deleting.disabled = deletable.length === 0 || deletable.some((benchmark) => !mayChange(me, benchmark));
    hint.textContent = chosen.size === 0 ? "" : `${chosen.size} selected`;
    if (hidden > 0) hint.append(`, ${hidden} not shown here. Delete takes only those that are shown.`);
  }

  /** @param {Benchmark} benchmark */
  function checkbox(benchmark) {
    const { id, name } = benchmark;
    const onchange = () => {
      if (!chosen.delete(id)) chosen.set(id, benchmark);
      update();
    };
    return h("input", {
      type: "checkbox",
      id: `choose-${id}`,
      ariaLabel: `Select ${name}`,
      checked: chosen.has(id),
      onchange,
    });
  }

  /** @param {Benchmark[]} benchmarks */
  function show(benchmarks) {
    shown = benchmarks;
    update();
  }

  update();
  return { actions, checkbox, show };
}

/** @param {URLSearchParams} query @param {Target[]} targets @param {(query: URLSearchParams) => void} onChange */
function filterForm(query, targets, onChange) {
  /** @param {string} name @param {string} [placeholder] */
  const text = (name, placeholder = "") =>
    input(name, query.get(name), { type: "search", maxLength: 200, placeholder });
  const labels = input("labels", query.getAll("label").join(" "), {
    type: "search",
    placeholder: "gpu=h100 engine=vllm",
  });
  /** @type {[string, string][]} */
  const targetChoices = targets.map(({ id, name }) => [String(id), name]);
  // Only a narrow screen has it.
  const more = button("More filters", () => (more.ariaExpanded = String(more.ariaExpanded === "false")));
  more.ariaExpanded = String(query.size > 0);
  const filters = h(
    "form",
    { className: "filters", role: "search", onsubmit: (event) => event.preventDefault() },
    field("Search", text("search")),
    more,
    field("Labels", labels),
    field("State", select("state", [["", "Any"], ...STATES], query.get("state"))),
    field("Target", select("target_id", [["", "Any"], ...targetChoices], query.get("target_id"))),
    field("Model", text("model_name", "Its whole name")),
    field("Data set", text("dataset_name", "Its whole name")),
    field("Profile", text("profile")),
    field("GPUs", text("gpu_summary")),
    field("Order", select("sort_by", ORDERS, query.get("sort_by"))),
  );
  filters.oninput = () => {
    const changed = new URLSearchParams();
    for (const [name, value] of new FormData(filters)) {
      if (value && name !== labels.name) changed.set(name, String(value));
    }
    // A value may hold spaces, so a label ends only where the next key begins. One with no `=` yet is still being typed.
    for (const label of labels.value.trim().split(/[\s,·]+(?=[\w.-]+=)/)) {
      if (label.includes("=")) changed.append("label", label);
    }
    onChange(changed);
  };
  return filters;
}

/** @param {Benchmark} benchmark */
function nameOf({ id, name, team, created_at, labels, summary }) {
  const doubts = summary?.warnings.length ? h("span", { className: "warning" }, summary.warnings.join(", ")) : null;
  const link = h("a", { id: `open-${id}`, href: `#/benchmarks/${id}` }, name);
  return noted(link, `${team} · ${when(created_at)}`, labelsText(labels), doubts);
}

/** @param {Benchmark} benchmark */
function loadOf({ profile, dataset_name, summary }) {
  const count = summary?.classes?.length;
  const classes = count && `${count} ${count === 1 ? "class" : "classes"}`;
  const answer = summary?.answer && h("strong", {}, `Answer: ${summary.answer}`);
  return noted(profile, answer, [dataset_name, classes, !answer && summary?.stage].filter(Boolean).join(" · "));
}

/** A batch and a recording have their own unit. @param {Benchmark} benchmark */
function throughputOf({ summary }) {
  if (summary?.inputs_per_s) return noted(figure(summary.inputs_per_s), "inputs/s");
  if (summary?.audio_s_per_s) return noted(figure(summary.audio_s_per_s), "audio s/s");
  return figure(summary?.output_tokens_per_s);
}

/** @type {[string, (benchmark: Benchmark) => Child, string?][]} */
const COLUMNS = [
  ["Name", nameOf],
  ["State", stateOf, "tight"],
  [
    "Model",
    ({ model_name, target, gpu_summary }) => noted(model_name, [target, gpu_summary].filter(Boolean).join(" · ")),
    "short",
  ],
  ["Load", loadOf, "short"],
  ["Tokens/s", throughputOf, "number"],
  ["TTFT p50 ms", ({ summary }) => figure(summary?.ttft_p50_ms), "number"],
  ["TPOT p50 ms", ({ summary }) => figure(summary?.tpot_p50_ms), "number"],
];
