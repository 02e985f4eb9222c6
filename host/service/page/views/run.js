// One benchmark: its progress, settings, verdicts, log and report.

import { follow, get, items, patiently, pause, save, send } from "../api.js";
import { badge, deleteAll, exportAll, isActive, mayChange, stateOf, when } from "../benchmark.js";
import { button, facts, frame, h, present, redraw, row } from "../dom.js";
import { field, form, group, input, labelsArea } from "../forms.js";
import { asText } from "../json.js";
import { complain, confirmDone } from "../notices.js";
import { capacityAnswer, sessionsAnswer, tuningAnswer } from "../parts/answers.js";
import { breakdown } from "../parts/breakdown.js";

/** @import { Child, Visit } from "../dom.js" */
/** @import { Entries } from "../forms.js" */
/** @import { SeriesVerdict, Whole } from "../types.js" */

const MAX_LOG_CHARS = 500_000;
const MAX_SETTING_CHARS = 300;

/** @param {Visit} visit */
export async function runView({ me, parts, signal, reload }) {
  const path = `/benchmarks/${Number(parts[1])}`;
  /** @type {Whole} */
  let benchmark = await get(path, signal);
  const { id, name, description } = benchmark;
  const isOwn = mayChange(me, benchmark);
  const standing = h("section", { className: "card" });
  const settings = h("section", { className: "card", ariaLabel: "Settings" });
  const answers = h("div", { className: "stack" });
  const results = h("div", { className: "stack" });
  const log = h("pre", { tabIndex: 0, role: "log", ariaLabel: "Log" });
  const stop = button("Stop", async () => {
    await send("PATCH", `${path}/state`, { state: "stopped" });
    confirmDone(`Stopped “${name}”.`);
  });

  function show() {
    if (document.activeElement === stop && !isActive(benchmark)) log.focus({ preventScroll: true });
    stop.hidden = !isOwn || !isActive(benchmark);
    const verdicts = (benchmark.verdicts ?? []).map((judged) => verdictLine(id, judged, isOwn));
    redraw(
      standing,
      stateOf({ ...benchmark, verdicts: [] }),
      h("p", {}, benchmark.message),
      ...verdicts,
      factsOf(benchmark),
    );
    settings.replaceChildren(settingsOf(benchmark));
    settings.hidden = settings.textContent === "";
  }

  async function followToTheEnd() {
    let tookMs = 0;
    for (show(); isActive(benchmark); show()) {
      // The answer holds the report so far, which is large with many classes, and is then asked for less often.
      await pause(Math.min(Math.max(1000, 5 * tookMs), 15_000));
      benchmark = await patiently(async () => {
        const askedAtMs = performance.now();
        const latest = await get(path, signal);
        tookMs = performance.now() - askedAtMs;
        return latest;
      }, signal);
    }
  }

  async function awaitVerdicts() {
    for (;;) {
      const { is_pending, verdicts } = await patiently(() => get(`${path}/verdict`, signal), signal);
      benchmark.verdicts = verdicts;
      if (!is_pending) return show();
      await pause(1000);
    }
  }

  async function showResults() {
    const { summary, metrics } = benchmark;
    /** @param {string} file */
    const read = (file) => send("GET", `${path}/files/${file}`, undefined, signal);
    /** @param {string} file */
    const textOf = (file) => patiently(async () => (await read(file)).text(), signal);
    /** @type {string[]} */
    const files = await patiently(() => items(`${path}/files`), signal);
    const downloads = files.map((file) => button(file, async () => save(await read(file), `${id}-${file}`)));
    results.append(...present([files.length > 0 && h("h2", {}, "Files"), row(...downloads)]));
    if (files.includes("tune.json")) answers.append(...tuningAnswer(JSON.parse(await textOf("tune.json"))));
    if (!summary || !metrics) return;
    answers.append(...capacityAnswer(metrics), ...sessionsAnswer(metrics), ...breakdown(summary));
    results.prepend(h("h2", {}, "Report"), frame("Report", await textOf("report.html")));
  }

  /** @param {string} text @param {boolean} isFirst */
  function addToLog(text, isFirst) {
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 20;
    log.textContent = ((isFirst ? "" : log.textContent) + text).slice(-MAX_LOG_CHARS);
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }

  const naming = namingForm(benchmark, reload);
  function toggleNaming() {
    naming.hidden = !naming.hidden;
    naming.querySelector("input")?.focus();
  }

  followToTheEnd()
    .then(() => Promise.all([awaitVerdicts(), showResults()]))
    .catch(complain);
  follow(`${path}/logs?tail=5000&follow=true`, signal, addToLog, () => !isActive(benchmark)).catch((error) =>
    addToLog(error.message, true),
  );
  // A tuning launches servers, which the service does not do.
  const canRunHere = benchmark.profile !== "tune";
  return [
    row(
      h("h1", {}, name),
      stop,
      canRunHere && h("a", { className: "button", href: `#/new?from=${id}` }, "Clone"),
      canRunHere && button("Export", () => exportAll([id])),
      isOwn && button("Edit", toggleNaming),
      isOwn && button("Delete", async () => (await deleteAll([benchmark])) && (location.hash = "#/benchmarks")),
    ),
    description && h("p", {}, description),
    h("div", {}, naming),
    standing,
    answers,
    settings,
    h("h2", {}, "Log"),
    log,
    results,
  ];
}

/** @param {Whole} benchmark @param {() => void} reload */
function namingForm({ id, name, description, labels }, reload) {
  /** @param {Entries} entries */
  async function submit(entries) {
    const naming = {
      name: entries.text("name"),
      description: entries.text("description"),
      labels: entries.labels("labels"),
    };
    await send("PATCH", `/benchmarks/${id}`, naming);
    reload();
    return "Saved.";
  }
  const fields = group(
    "Name and labels",
    field("Name", input("name", name, { required: true })),
    field("Description", input("description", description)),
    field("Labels", labelsArea("labels", labels), "One KEY=VALUE on each line"),
  );
  return Object.assign(form("Save", submit, fields), { hidden: true });
}

/** Only the series' own team can open it. @param {number} id @param {SeriesVerdict} judged @param {boolean} isOwn */
function verdictLine(id, { series_id, series, baseline_id, verdict, reason }, isOwn) {
  const inSeries = isOwn ? h("a", { href: `#/series/${series_id}` }, series) : series;
  const against = h("a", { href: `#/compare?ids=${baseline_id},${id}` }, `against #${baseline_id}`);
  return row(badge(verdict), h("span", {}, "In ", inSeries, ", ", against, `: ${reason}`));
}

/** @param {Whole} benchmark */
function factsOf(benchmark) {
  const { summary } = benchmark;
  return facts([
    ["Answer", summary?.answer],
    ["Target", benchmark.target],
    ["Model", benchmark.model_name],
    ["GPUs", benchmark.gpu_summary],
    ["Profile", benchmark.profile],
    ["Data set", benchmark.dataset_name],
    ["Cancelled by users", summary?.cancelled ? `${summary.cancelled} in ${summary.stage}` : null],
    ["Team", benchmark.team],
    ["Published from", benchmark.publisher?.host],
    ["Created", when(benchmark.created_at)],
    ["Ended", when(benchmark.ended_at)],
    ...Object.entries(benchmark.labels),
  ]);
}

/** What was asked for. @param {Whole} benchmark */
function settingsOf(benchmark) {
  const settings = {
    ...benchmark.parameters,
    "Request rate": benchmark.request_rate,
    "Requests in each stage": benchmark.total_requests,
    "Input tokens": benchmark.dataset_input_tokens,
    "Output tokens": benchmark.dataset_output_tokens,
    Seed: benchmark.dataset_seed,
    ...benchmark.scenario,
  };
  /** @param {string} text */
  const shortened = (text) => (text.length > MAX_SETTING_CHARS ? `${text.slice(0, MAX_SETTING_CHARS)}…` : text);
  return facts(
    Object.entries(settings).map(([key, value]) => /** @type {[string, Child]} */ ([key, shortened(asText(value))])),
  );
}
