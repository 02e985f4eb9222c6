// The registered files of prompts and traces.

import { items, send } from "../api.js";
import { h, remover, table } from "../dom.js";
import { field, form, group, input, select } from "../forms.js";

/** @import { Entries } from "../forms.js" */
/** @import { Dataset } from "../types.js" */

const QUERY_FIELDS = ["name", "columns", "time-unit", "date-order"];

/** @param {import("../dom.js").Visit} visit */
export async function datasetsView({ me, reload }) {
  /** @type {Dataset[]} */
  const datasets = await items("/datasets");

  /** @param {Entries} entries */
  async function upload(entries) {
    const query = new URLSearchParams(QUERY_FIELDS.map((name) => [name, entries.text(name) ?? ""]));
    await send("POST", `/datasets?${query}`, entries.get("file"));
    reload();
    return "Uploaded.";
  }

  /** @type {[string, string]} */
  const unset = ["", "As the file shows"];
  const fields = group(
    "Register a data set",
    field("Name", input("name", "", { required: true, placeholder: "ShareGPT" })),
    field(
      "File",
      input("file", "", { type: "file", required: true }),
      "Prompts or a trace: CSV, JSON, JSONL, Parquet or text",
    ),
    field(
      "Columns",
      input("columns", "", { placeholder: "prompt=question" }),
      "Only where the file's own names are not known",
    ),
    field("Unit of its times", select("time-unit", [unset, "s", "ms", "us", "ns"])),
    field("Order of its dates", select("date-order", [unset, "dmy", "mdy"])),
  );
  return [
    h("h1", {}, "Data sets"),
    table(
      datasets,
      [
        ["Name", ({ name }) => name],
        ["Format", ({ format }) => format, "short"],
        ["Requests", ({ rows }) => rows.toLocaleString("en"), "number"],
        ["", ({ id, name }) => me.is_admin && remover("Delete", name, `/datasets/${id}`, reload), "tight"],
      ],
      "Only Random, which is built in.",
    ),
    me.is_admin && form("Upload", upload, fields),
  ];
}
