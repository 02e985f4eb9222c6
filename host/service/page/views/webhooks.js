// The addresses that are told of failures.

import { items, send } from "../api.js";
import { when } from "../benchmark.js";
import { h, noted, remover, row, rowButton, table } from "../dom.js";
import { checkbox, field, form, group, input, namedGroup } from "../forms.js";
import { confirmDone } from "../notices.js";

/** @import { Entries } from "../forms.js" */
/** @import { Team } from "../types.js" */
/** @typedef {{ id: number, name: string, origin: string, teams: ?string[], last_delivered_at: ?string, last_error: ?string }} Webhook */

/** @param {import("../dom.js").Visit} visit */
export async function webhooksView({ reload }) {
  /** @type {[Webhook[], Team[]]} */
  const [webhooks, teams] = await Promise.all([items("/webhooks"), items("/teams")]);

  /** @param {Entries} entries */
  async function register(entries) {
    const chosen = entries.getAll("team");
    const texts = ["name", "url", "secret"].map((name) => [name, entries.text(name)]);
    await send("POST", "/webhooks", { ...Object.fromEntries(texts), teams: chosen.length > 0 ? chosen : null });
    reload();
    return "Registered.";
  }

  /** @param {Webhook} webhook */
  function actions({ id, name }) {
    const test = rowButton("Test", name, async () => {
      const { last_error } = await (await send("POST", `/webhooks/${id}/test`)).json();
      if (last_error === null) confirmDone(`“${name}” took the message.`);
      reload();
    });
    return row(test, remover("Delete", name, `/webhooks/${id}`, reload));
  }

  return [
    h("h1", {}, "Webhooks"),
    table(
      webhooks,
      [
        ["Name", ({ name, origin }) => noted(name, origin)],
        ["Teams", (webhook) => webhook.teams?.join(" · ") ?? "All", "short"],
        [
          "Last message",
          ({ last_delivered_at, last_error }) =>
            noted(when(last_delivered_at), last_error && h("span", { className: "error" }, last_error)),
        ],
        ["", actions, "tight"],
      ],
      "There is no webhook yet. One is told when a gate fails, or a run ends in an error.",
    ),
    form(
      "Register",
      register,
      group(
        "Register a webhook",
        field("Name", input("name", "", { required: true })),
        field("URL", input("url", "", { required: true, autocomplete: "off" }), "Never shown again"),
        field(
          "Secret",
          input("secret", "", { type: "password", autocomplete: "off" }),
          "If its messages are to be signed",
        ),
        namedGroup("Only for these teams", "teams", ...teams.map(({ name }) => checkbox(name, "team", name, false))),
      ),
    ),
  ];
}
