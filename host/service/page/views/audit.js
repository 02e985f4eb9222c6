// Who changed what.

import { items } from "../api.js";
import { when } from "../benchmark.js";
import { h, noted, row, table } from "../dom.js";

/**
 * @typedef {{ id: number, at: string, team: string, token_id: ?number, action: string, name: ?string,
 *   changes: Record<string, { from: ?string, to: ?string }> }} Entry
 */

/** @param {import("../dom.js").Visit} visit */
export async function auditView({ query }) {
  /** @type {[Entry[], { id: number, label: string }[]]} */
  const [entries, tokens] = await Promise.all([items(`/audit?${query}`), items("/tokens")]);

  /** @param {Entry} entry */
  function whoOf({ team, token_id }) {
    const label = tokens.find(({ id }) => id === token_id)?.label ?? "revoked";
    return noted(team, token_id === null ? "by the service" : `token ${token_id} (${label})`);
  }

  const oldest = entries.at(-1);
  return [
    h("h1", {}, "Audit log"),
    table(
      entries,
      [
        ["When", ({ at }) => when(at), "short"],
        ["Who", whoOf, "short"],
        ["What", whatOf],
      ],
      "There is nothing here.",
    ),
    oldest && oldest.id > 1 && row(h("a", { className: "button", href: `#/audit?before=${oldest.id}` }, "Older")),
  ];
}

/** @param {Entry} entry */
function whatOf({ action, name, changes }) {
  const lines = Object.entries(changes).map(([field, { from, to }]) =>
    to === null ? `${field} was set` : `${field}: ${from} → ${to}`,
  );
  return noted(name ? `${action} · ${name}` : action, ...lines);
}
