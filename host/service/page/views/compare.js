// A comparison of several benchmarks.

import { send } from "../api.js";
import { frame, h, row } from "../dom.js";

/** @param {import("../dom.js").Visit} visit */
export async function compareView({ query, signal }) {
  const ids = (query.get("ids") ?? "").split(",").map(Number);
  const gates = { fail_on: query.get("fail_on") ?? "", strict: query.get("strict") ?? "" };
  const asked = new URLSearchParams({ ids: String(ids), format: "html", ...gates });
  const html = await (await send("GET", `/benchmarks/compare?${asked}`, undefined, signal)).text();
  const turned = new URLSearchParams(query);
  turned.set("ids", String([...ids.slice(1), ids[0]]));
  const runs = ids.map((id) => h("a", { className: "button", href: `#/benchmarks/${id}` }, `Open #${id}`));
  const turn = h("a", { className: "button", href: `#/compare?${turned}` }, "Change the baseline");
  return [row(h("h1", {}, "Comparison"), ...runs, turn), frame("Comparison", html)];
}
