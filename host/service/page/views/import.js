// Queues the benchmarks of an export.

import { items, send } from "../api.js";
import { h } from "../dom.js";
import { field, form, group, input, select } from "../forms.js";

/** @import { Entries } from "../forms.js" */
/** @import { Target } from "../types.js" */

export async function importView() {
  /** @type {Target[]} */
  const targets = await items("/targets");

  /** @param {Entries} entries */
  async function submit(entries) {
    const query = new URLSearchParams({ target: entries.text("target") ?? "" });
    const response = await send("POST", `/benchmarks/import?${query}`, entries.get("benchmarks"));
    const { length } = (await response.json()).items;
    location.hash = "#/benchmarks";
    return `Queued ${length} ${length === 1 ? "benchmark" : "benchmarks"}.`;
  }

  const file = input("benchmarks", "", { type: "file", accept: ".yaml,.yml", required: true });
  const target = select("target", [["", "The one that each names"], ...targets.map(({ name }) => name)]);
  return [
    h("h1", {}, "Import benchmarks"),
    form("Queue them", submit, group("An export", field("File", file), field("Target", target))),
  ];
}
