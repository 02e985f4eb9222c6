// The form for a new benchmark, a clone or a schedule.

import { Refusal, get, items, send } from "../api.js";
import { h } from "../dom.js";
import { countInput, field, form, group, input, jsonArea, labelsArea, select } from "../forms.js";
import { asText, isTable } from "../json.js";
import { checkFields } from "../parts/checks.js";
import { classFields } from "../parts/classes.js";
import { dashed, parameterFields, parameterNames } from "../parts/parameters.js";

/** @import { Visit } from "../dom.js" */
/** @import { Entries } from "../forms.js" */
/** @import { Dataset, Plugin, Target, Whole } from "../types.js" */

/** The scenario keys that have a control of their own: each with its label and help. */
const KEYS = [
  ["max-duration", "Time for each stage", "Such as 2m. The limit that is met first ends a stage. With none, it is 30s"],
  ["warmup", "Warm-up", "Unmeasured time at each stage's start"],
  ["slo", "Objectives", "Such as ttft=500ms,tpot=40ms. The profiles goodput and capacity need them"],
];

/** The keys for what a request holds: each with its label, its help, and the kinds of model that take it. */
const CONTENT_KEYS = [
  ["images", "Images", "Synthetic ones in each request", "llm"],
  ["image-size", "Image size", "Such as 512x512", "llm"],
  ["audio-length", "Audio length", "Synthetic audio in each request, such as 5s", "llm audio"],
  ["tools", "Tools", "A JSON list, in any API's shape", "llm"],
  ["json-schema", "JSON Schema", "That every answer must fit", "llm"],
  ["batch-size", "Batch size", "The texts in each request", "embedding reranker"],
];

const TEXT_FIELDS = ["name", "description", "target", "profile", "dataset_name"];
const COUNT_FIELDS = ["total_requests", "dataset_input_tokens", "dataset_output_tokens", "dataset_seed"];

/** @param {Visit} visit */
export async function newView({ query }) {
  /** @type {[Target[], Plugin[], Dataset[]]} */
  const [targets, plugins, datasets] = await Promise.all([items("/targets"), items("/plugins"), items("/datasets")]);
  /** @type {?Whole} */
  const source = query.has("from") ? await get(`/benchmarks/${Number(query.get("from"))}`) : null;
  const title = query.has("when") ? "New schedule" : "New benchmark";
  const heading = h("h1", {}, source ? "Clone a benchmark" : title);
  if (targets.length === 0) {
    const link = h("a", { href: "#/targets" }, "Targets");
    const advice = h("span", {}, "There is no target to run on yet. An admin registers them, under ", link, ".");
    return [heading, h("p", { className: "card" }, advice)];
  }

  const further = furtherKeysOf(source);
  const profile = profileFields(
    plugins.filter(({ kind }) => kind === "profile"),
    source,
  );
  const checks = checkFields(
    plugins.filter(({ kind }) => kind === "check"),
    further.check,
  );
  const classes = classFields(datasets, further.class);
  setList(further, "check", checks.unshown);
  setList(further, "class", classes.unshown);
  const keyFields = KEYS.map((entry) => keyField(further, entry));
  const target = targetChoice(targets, source);
  const requests = requestFields(
    datasets,
    source,
    further,
    () => targets.find(({ name }) => name === target.value)?.kind,
  );
  target.onchange = requests.fitToChoices;

  /** @param {Entries} entries */
  function specOf(entries) {
    const keys = [...KEYS, ...CONTENT_KEYS].map(([key]) => key);
    const scenario = { ...entries.json("scenario", {}), ...entries.filled("scenario", keys) };
    setList(scenario, "class", [...classes.read(entries), ...[scenario.class ?? []].flat()]);
    setList(scenario, "check", [...checks.read(entries), ...[scenario.check ?? []].flat()]);
    if (entries.text("total_requests")) takeLimit(scenario, "max-requests");
    return {
      ...Object.fromEntries(TEXT_FIELDS.map((name) => [name, entries.text(name)])),
      ...Object.fromEntries(COUNT_FIELDS.map((name) => [name, entries.count(name)])),
      labels: entries.labels("labels"),
      parameters: profile.read(entries),
      scenario,
    };
  }

  const repeat = input("when", query.get("when"), { placeholder: "Only once" });
  const element = form(
    "Queue it",
    (entries) => (entries.text("when") ? schedule(specOf(entries), entries.text("when")) : queue(specOf(entries))),
    group(
      "Benchmark",
      field("Name", input("name", source && `${source.name} (copy)`, { required: true })),
      field("Target", target),
      field("Profile", profile.choice),
      field("Description", input("description", source?.description)),
      field("Repeat", repeat, "hourly, nightly (at 02:00), weekly, or a cron line. Times are in UTC"),
      field("Labels", labelsArea("labels", source?.labels), "One KEY=VALUE on each line, such as engine=vllm-0.9"),
    ),
    profile.element,
    requests.element,
    group(
      "Limits and objectives",
      field("Requests in each stage", countInput("total_requests", source?.total_requests)),
      ...keyFields,
      field("Further keys", jsonArea("scenario", further), 'Of a scenario file, as JSON: {"turns": 3, "repeat": 3}'),
    ),
    classes.element,
    checks.element,
  );
  const nameTheAction = () =>
    element.querySelector(".primary")?.replaceChildren(repeat.value.trim() ? "Schedule it" : "Queue it");
  repeat.oninput = nameTheAction;
  nameTheAction();
  return [heading, element];
}

/** @param {object} spec */
async function queue(spec) {
  const response = await send("POST", "/benchmarks", spec);
  location.hash = `#/benchmarks/${(await response.json()).id}`;
  return "Queued.";
}

/** @param {object} benchmark @param {?string} when */
async function schedule(benchmark, when) {
  try {
    await send("POST", "/schedules", { when, benchmark });
  } catch (error) {
    for (const problem of error instanceof Refusal ? error.problems : []) {
      problem.field = problem.field.replace(/^benchmark\./, "");
    }
    throw error;
  }
  location.hash = "#/schedules";
  return "Scheduled.";
}

/** An empty list leaves the key out. @param {Record<string, unknown>} keys @param {string} key @param {unknown[]} list */
function setList(keys, key, list) {
  if (list.length > 0) keys[key] = list;
  else delete keys[key];
}

/**
 * A published run has its limits as constraints. One that stayed there would overrule what the user types.
 * @param {Record<string, unknown>} keys @param {string} name
 */
function takeLimit(keys, name) {
  const constraints = [keys.constraint ?? []].flat();
  const limit = constraints
    .filter(isTable)
    .find((constraint) => constraint.name === name && constraint.scope !== "all");
  setList(
    keys,
    "constraint",
    constraints.filter((constraint) => constraint !== limit),
  );
  return limit;
}

/** @param {?Whole} source */
function furtherKeysOf(source) {
  const keys = dashed(source?.scenario ?? {});
  const limit = takeLimit(keys, "max-duration");
  if (limit)
    keys["max-duration"] = [limit.duration].flat().map((time) => (typeof time === "number" ? `${time}s` : time));
  return keys;
}

/** Takes the key out of `further`. A table has no form as one line, so it stays there. @param {Record<string, unknown>} further @param {string[]} entry */
function keyField(further, [key, label, help]) {
  const value = [further[key]].flat().some(isTable) ? null : further[key];
  if (value) delete further[key];
  return field(label, input(`scenario.${key}`, value), help);
}

/**
 * A clone must not quietly get another choice because its own is gone.
 * @param {?string | undefined} earlier @param {{ name: string }[]} choices
 */
const keeping = (earlier, choices) => [...new Set([...choices.map(({ name }) => name), ...(earlier ? [earlier] : [])])];

/** A URL without the route that a run adds to it. @param {string} url */
const serverOf = (url) => url.replace("//127.0.0.1", "//localhost").replace(/\/((v1|api)(\/.*)?)?$/, "");

/** A run that was published under no target gets the one at its URL, or else none. @param {Target[]} targets @param {?Whole} source */
function targetChoice(targets, source) {
  const measurable = targets.filter(({ kind }) => kind !== "image");
  const measured = serverOf(asText(source?.snapshot?.instance?.url));
  /** @param {Target} target */
  const isMeasured = ({ url, model }) => serverOf(url) === measured && model === source?.model_name;
  const chosen = source?.target ?? measurable.find(isMeasured)?.name;
  /** @type {[string, string][]} */
  const none = source && !chosen ? [["", "Choose"]] : [];
  return Object.assign(select("target", [...none, ...keeping(chosen, measurable)], chosen), { required: true });
}

/** @param {Plugin[]} profiles @param {?Whole} source */
function profileFields(profiles, source) {
  const choice = select("profile", keeping(source?.profile, profiles), source?.profile ?? "sweep");
  const element = h("div");
  const declared = () => profiles.find(({ name }) => name === choice.value);
  /** What was typed for each profile stays, for a user who comes back to it. @type {Map<string, HTMLElement>} */
  const groups = new Map();

  function newGroup() {
    const rate = source?.request_rate && source.request_rate > 0 ? { rate: source.request_rate } : {};
    const earlier = source?.profile === choice.value ? { ...rate, ...source.parameters } : {};
    const summary = h("p", { className: "dim" }, declared()?.summary.replace("a --data trace", "a data set"));
    return group(`Parameters of ${choice.value}`, summary, ...parameterFields(declared(), "parameters", earlier));
  }

  function showChosen() {
    const fields = groups.get(choice.value) ?? newGroup();
    groups.set(choice.value, fields);
    element.replaceChildren(fields);
  }

  choice.onchange = showChosen;
  showChosen();
  const read = (/** @type {Entries} */ entries) => entries.filled("parameters", parameterNames(declared()));
  return { choice, element, read };
}

/**
 * The usual lengths are for Random alone. Lengths that were typed or cloned stay, whatever the data set.
 * @param {Dataset[]} datasets @param {?Whole} source @param {Record<string, unknown>} further
 * @param {() => string | undefined} kindOfModel
 */
function requestFields(datasets, source, further, kindOfModel) {
  const choices = keeping(source?.dataset_name, [{ name: "Random" }, ...datasets]);
  const chosen = source ? (source.dataset_name ?? "") : "Random";
  const dataset = select("dataset_name", [...choices, ["", "As the further keys say"]], chosen);
  const inputTokens = countInput("dataset_input_tokens", source?.dataset_input_tokens);
  const outputTokens = countInput("dataset_output_tokens", source?.dataset_output_tokens);
  const contentFields = CONTENT_KEYS.map((entry) => keyField(further, entry));
  const usualLengths = new Map([
    [inputTokens, "256"],
    [outputTokens, "128"],
  ]);
  for (const control of [inputTokens, outputTokens]) {
    if (control.value) usualLengths.delete(control);
    control.oninput = () => usualLengths.delete(control);
  }

  // A control that is disabled is not sent.
  function fitToChoices() {
    const kind = kindOfModel() ?? "llm";
    for (const [control, usual] of usualLengths) control.value = dataset.value === "Random" ? usual : "";
    inputTokens.disabled = kind === "audio" || !["Random", ""].includes(dataset.value);
    outputTokens.disabled = kind !== "llm";
    contentFields.forEach((element, place) => {
      element.hidden = !CONTENT_KEYS[place][3].split(" ").includes(kind);
      for (const control of element.querySelectorAll("input")) control.disabled = element.hidden;
    });
  }

  dataset.onchange = fitToChoices;
  fitToChoices();
  const element = group(
    "Requests",
    field("Data set", dataset, "The profiles agents and replay need a trace"),
    field("Input tokens", inputTokens),
    field("Output tokens", outputTokens, "Empty for a data set's own"),
    ...contentFields,
    field("Seed", countInput("dataset_seed", source?.dataset_seed)),
  );
  return { element, fitToChoices };
}
