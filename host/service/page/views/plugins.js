// The plugins that teams bring, and the bundled ones.

import { items, send } from "../api.js";
import { mayChange } from "../benchmark.js";
import { h, noted, opener, remover, row, table } from "../dom.js";
import { field, form, group, input, linesArea } from "../forms.js";

/** @import { Child, Visit } from "../dom.js" */
/** @import { Entries } from "../forms.js" */
/** @import { Plugin } from "../types.js" */

/** @type {[string, (plugin: Plugin) => Child, string?][]} */
const COLUMNS = [
  ["Name", ({ name, summary }) => noted(name, summary)],
  ["Kind", ({ kind }) => kind, "tight"],
  ["Version", ({ version }) => version, "tight"],
];

/** @param {Visit} visit */
export async function pluginsView({ me, parts, reload }) {
  /** @type {Plugin[]} */
  const plugins = await items("/plugins");
  const shared = plugins.find(({ id }) => id === Number(parts[1]));
  if (shared) return [h("h1", {}, "Share a plugin"), sharingForm(shared)];

  /** @param {Entries} entries */
  async function add(entries) {
    const name = entries.text("name");
    const reference = entries.text("reference");
    if (reference) await send("POST", "/plugins/oci", { name, reference });
    else await send("POST", `/plugins?name=${encodeURIComponent(name ?? "")}`, entries.get("file"));
    reload();
    return "Added.";
  }

  /** @param {Plugin} plugin */
  const actions = ({ id, name, team }) =>
    mayChange(me, { team }) &&
    row(opener("Share", name, `#/plugins/${id}`), remover("Delete", name, `/plugins/${id}`, reload));
  return [
    h("h1", {}, "Plugins"),
    table(
      plugins.filter(({ team }) => team),
      [
        ...COLUMNS,
        ["From", ({ source }) => source],
        ["Shared with", ({ shared_with }) => shared_with.join(" · ")],
        ["", actions, "tight"],
      ],
      "Your team has no plugin of its own yet, and none is shared with it.",
    ),
    form(
      "Add",
      add,
      group(
        "Add a plugin",
        field("Component", input("file", "", { type: "file", accept: ".wasm" })),
        field("Or an OCI reference", input("reference", "", { placeholder: "oci://HOST/REPOSITORY:TAG" })),
        field("Name", input("name"), "By default the plugin's own"),
      ),
    ),
    h("h2", {}, "Bundled"),
    table(
      plugins.filter(({ team }) => !team),
      COLUMNS,
      "",
    ),
  ];
}

/** @param {Plugin} plugin */
function sharingForm({ id, name, shared_with }) {
  /** @param {Entries} entries */
  async function share(entries) {
    await send("PATCH", `/plugins/${id}`, { shared_with: entries.lines("shared_with") });
    location.hash = "#/plugins";
    return "Saved.";
  }
  const teams = field("Teams", linesArea("shared_with", shared_with), "Those that may use it, one on each line");
  return form("Save", share, group(name, teams));
}
