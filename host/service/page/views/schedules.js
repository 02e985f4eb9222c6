// The benchmarks that are queued at set times.

import { items, send } from "../api.js";
import { when } from "../benchmark.js";
import { h, noted, opener, remover, row, rowButton, table } from "../dom.js";
import { field, form, group, input } from "../forms.js";
import { confirmDone } from "../notices.js";

/** @import { Entries } from "../forms.js" */
/**
 * @typedef {{ id: number, name: string, team: string, when: string, next_at: ?string, last_benchmark_id: ?number,
 *   last_error: ?string, benchmark: { model_instance_name: string, profile: ?string } }} Schedule
 */

/** @param {import("../dom.js").Visit} visit */
export async function schedulesView({ parts, reload }) {
  /** @type {Schedule[]} */
  const schedules = await items("/schedules");
  const edited = schedules.find(({ id }) => id === Number(parts[1]));
  if (edited) return [h("h1", {}, "Change a schedule"), timeForm(edited)];

  /** @param {Schedule} schedule */
  function actions({ id, name, next_at }) {
    const paused = next_at !== null;
    const toggle = rowButton(paused ? "Pause" : "Resume", name, async () => {
      await send("PATCH", `/schedules/${id}`, { paused });
      confirmDone(`${paused ? "Paused" : "Resumed"} “${name}”.`);
      reload();
    });
    return row(
      opener("Change", name, `#/schedules/${id}`),
      toggle,
      remover("Delete", name, `/schedules/${id}`, reload, "Its benchmarks stay."),
    );
  }

  return [
    row(h("h1", {}, "Schedules"), h("a", { className: "button primary", href: "#/new?when=nightly" }, "New schedule")),
    table(
      schedules,
      [
        [
          "Name",
          ({ name, team, benchmark }) =>
            noted(name, [team, benchmark.model_instance_name, benchmark.profile].filter(Boolean).join(" · ")),
        ],
        [
          "When",
          (schedule) => noted(schedule.when, schedule.next_at ? `Next: ${when(schedule.next_at)}` : "Paused"),
          "short",
        ],
        ["Last", lastOf],
        ["", actions, "tight"],
      ],
      "There is no schedule yet.",
    ),
  ];
}

/** @param {Schedule} schedule */
function lastOf({ name, last_benchmark_id, last_error }) {
  const runs = h("a", { href: `#/benchmarks?${new URLSearchParams({ label: `schedule=${name}` })}` }, "Its runs");
  return noted(last_benchmark_id !== null && runs, last_error && h("span", { className: "error" }, last_error));
}

/** @param {Schedule} schedule */
function timeForm(schedule) {
  /** @param {Entries} entries */
  async function store(entries) {
    await send("PATCH", `/schedules/${schedule.id}`, { when: entries.text("when") });
    location.hash = "#/schedules";
    return "Saved.";
  }
  const help = "hourly, nightly (at 02:00), weekly, or a cron line. Times are in UTC";
  return form(
    "Save",
    store,
    group(schedule.name, field("Repeat", input("when", schedule.when, { required: true }), help)),
  );
}
