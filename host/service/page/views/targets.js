// The servers that benchmarks run against.

import { get, items, send } from "../api.js";
import { h, noted, opener, remover, row, table } from "../dom.js";
import { checkbox, field, form, group, input, jsonArea, linesArea, namedGroup, select } from "../forms.js";

/** @import { Entries } from "../forms.js" */
/** @import { Target, Team } from "../types.js" */

const TEXT_FIELDS = ["name", "url", "api", "model", "kind", "metrics_url", "key_variable"];
const MACHINES_EXAMPLE =
  '[{"name": "gpu-1", "telemetry_url": "http://gpu-1:9400", "gpus": [{"name": "H100 80GB", "count": 8}]}]';

/** @param {import("../dom.js").Visit} visit */
export async function targetsView({ me, parts, reload }) {
  /** @type {Target[]} */
  const targets = await items("/targets");
  const edited = targets.find(({ id }) => id === Number(parts[1]));
  const editor = me.is_admin && (await targetForm(edited, reload));
  if (edited && editor) return [h("h1", {}, "Change a target"), editor];

  /** @param {Target} target */
  const actions = ({ id, name }) =>
    me.is_admin && row(opener("Change", name, `#/targets/${id}`), remover("Delete", name, `/targets/${id}`, reload));
  return [
    h("h1", {}, "Targets"),
    table(
      targets,
      [
        ["Name", ({ name, url }) => noted(name, url)],
        ["Model", modelsOf, "short"],
        ["Machines", ({ machines }) => machines.map(({ name }) => name).join(" · "), "short"],
        ["Teams", ({ teams }) => teams.join(" · "), "short"],
        ["", actions, "tight"],
      ],
      me.is_admin ? "There is no target yet." : "No target is shared with your team yet. Ask an admin.",
    ),
    editor,
  ];
}

/** @param {Target} target */
function modelsOf({ model, kind, api, other_models }) {
  const others = other_models.length > 0 && `Also ${other_models.join(" · ")}`;
  return noted(model, `${kind} · ${api ?? "chat"}`, others);
}

/** @param {Target | undefined} edited @param {() => void} reload */
async function targetForm(edited, reload) {
  /** @type {Team[]} */
  const teams = await items("/teams");
  /** @type {string[]} */
  const apis = (await get("/openapi.json")).components.schemas.Target.properties.api.examples;

  /** @param {Entries} entries */
  async function store(entries) {
    const texts = [...TEXT_FIELDS, ...(entries.text("key") ? ["key"] : [])];
    const target = {
      ...Object.fromEntries(texts.map((name) => [name, entries.text(name)])),
      teams: entries.getAll("team"),
      other_models: entries.lines("other_models"),
      machines: entries.json("machines", []),
    };
    await (edited ? send("PATCH", `/targets/${edited.id}`, target) : send("POST", "/targets", target));
    if (edited) location.hash = "#/targets";
    else reload();
    return edited ? "Saved." : "Registered.";
  }

  const ticks = teams.map(({ name }) => checkbox(name, "team", name, edited?.teams.includes(name) ?? false));
  return form(
    edited ? "Save" : "Register",
    store,
    group(
      edited ? edited.name : "Register a target",
      field("Name", input("name", edited?.name, { required: true })),
      field("URL", input("url", edited?.url, { required: true, placeholder: "http://gpu-1:8000" })),
      field("Model", input("model", edited?.model, { required: true })),
      field("API", select("api", [["", "As its URL says, or chat"], ...apis], edited?.api)),
      field("Kind of model", select("kind", ["llm", "image", "audio", "embedding", "reranker"], edited?.kind)),
      field(
        "Key",
        input("key", "", { type: "password", autocomplete: "off" }),
        edited?.has_key ? "Empty keeps the present one" : "Never shown again",
      ),
      field("Or the key's variable", input("key_variable", edited?.key_variable), "In the service's environment"),
      field("Metrics URL", input("metrics_url", edited?.metrics_url), "If it is not at /metrics"),
      namedGroup("Teams that may use it", "teams", ...ticks),
      field(
        "Other models",
        linesArea("other_models", edited?.other_models),
        "Such as LoRAs, one on each line. Classes and profiles may ask for these too",
      ),
      field("Machines", jsonArea("machines", edited?.machines ?? []), `As JSON: ${MACHINES_EXAMPLE}`),
    ),
  );
}
