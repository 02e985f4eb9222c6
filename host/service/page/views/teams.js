// Teams, their limits and their tokens.

import { items, send } from "../api.js";
import { figure, when } from "../benchmark.js";
import { button, h, opener, remover, row, table } from "../dom.js";
import { countInput, field, form, group, input, select } from "../forms.js";

/** @import { Entries } from "../forms.js" */
/** @import { Team } from "../types.js" */

const MIB = 2 ** 20;

/** @param {import("../dom.js").Visit} visit */
export async function teamsView({ parts, reload }) {
  /** @type {[Team[], { id: number, team: string, label: string, created_at: string }[]]} */
  const [teams, tokens] = await Promise.all([items("/teams"), items("/tokens")]);
  const edited = teams.find(({ id }) => id === Number(parts[1]));
  if (edited) return [h("h1", {}, "Change a team"), teamForm(edited)];

  const consequence = "Its tokens, plugins, series and schedules go too. Its benchmarks become the admin's.";
  /** @param {Team} team */
  const actions = ({ id, name }) =>
    row(
      opener("Change", name, `#/teams/${id}`),
      name !== "admin" && remover("Delete", name, `/teams/${id}`, reload, consequence),
    );
  return [
    h("h1", {}, "Teams"),
    table(
      teams,
      [
        ["Name", ({ name }) => name],
        ["Disk, MiB", diskOf, "number"],
        ["Most unfinished", ({ max_queued }) => (max_queued ?? 1000).toLocaleString("en"), "number"],
        ["Keeps runs for", ({ keep_for }) => keep_for ?? "ever", "short"],
        ["", actions, "tight"],
      ],
      "",
    ),
    h("h2", {}, "Tokens"),
    table(
      tokens,
      [
        ["Team", ({ team }) => team, "short"],
        ["Token", ({ label }) => label, "short"],
        ["Made", ({ created_at }) => when(created_at), "short"],
        ["", ({ id, team, label }) => remover("Revoke", `${team}: ${label}`, `/tokens/${id}`, reload), "tight"],
      ],
      "",
    ),
    issuingForms(teams, reload),
  ];
}

/** @param {Team} team */
function diskOf({ disk_bytes, max_disk_mib }) {
  const used = figure(disk_bytes / MIB);
  return max_disk_mib === null ? used : `${used} of ${max_disk_mib.toLocaleString("en")}`;
}

/** @param {Team} team */
function teamForm(team) {
  /** @param {Entries} entries */
  async function store(entries) {
    const keepFor = entries.text("keep_for");
    const deletesMore = keepFor !== null && keepFor !== team.keep_for;
    if (deletesMore && !confirm(`Delete this team's benchmarks that are older than ${keepFor}, now and from now on?`))
      return;
    await send("PATCH", `/teams/${team.id}`, {
      name: entries.text("name"),
      max_disk_mib: entries.count("max_disk_mib"),
      max_queued: entries.count("max_queued"),
      keep_for: keepFor,
    });
    location.hash = "#/teams";
    return "Saved.";
  }
  return form(
    "Save",
    store,
    group(
      team.name,
      field("Name", input("name", team.name, { required: true })),
      field("Disk, MiB", countInput("max_disk_mib", team.max_disk_mib), "Empty for no limit"),
      field("Unfinished benchmarks", countInput("max_queued", team.max_queued), "The most at a time. Empty for 1,000"),
      field(
        "Keep runs for",
        input("keep_for", team.keep_for),
        "Such as 90d. Baselines are always kept. Empty for ever",
      ),
    ),
  );
}

/** @param {Team[]} teams @param {() => void} reload */
function issuingForms(teams, reload) {
  const forms = h("div", { className: "stack" });

  /** @param {Response} response */
  async function reveal(response) {
    const token = input("token", (await response.json()).token, { readOnly: true });
    const shown = field("The new token", token, "Copy it now. It is not shown again");
    forms.replaceChildren(h("div", { className: "card" }, shown, row(button("Done", reload))));
    token.select();
  }

  forms.append(
    form(
      "Add the team",
      (entries) => send("POST", "/teams", { name: entries.text("name") }).then(reveal),
      group("A new team", field("Name", input("name", "", { required: true }))),
    ),
    form(
      "Make the token",
      (entries) => send("POST", "/tokens", { team: entries.text("team"), label: entries.text("label") }).then(reveal),
      group(
        "Another token",
        field("Team", select("team", teams.map(({ name }) => name).toReversed())),
        field("Label", input("label")),
      ),
    ),
  );
  return forms;
}
