// What each entry of the browser's history remembers, so that Back finds a view as it was left.

/** @typedef {Map<string, any>} Memory */

const MAX_ENTRIES = 50;

/** @type {Map<string, Memory>} */
const memories = new Map();

/** That of the entry that is shown. */
export function memory() {
  if (typeof history.state !== "string") history.replaceState(`${Date.now()}-${Math.random()}`, "");
  const found = memories.get(history.state) ?? new Map();
  memories.set(history.state, found);
  for (const old of [...memories.keys()].slice(0, -MAX_ENTRIES)) memories.delete(old);
  return found;
}

/** Changes the address without making a new entry. @param {string} hash */
export const rewriteAddress = (hash) => history.replaceState(history.state, "", hash);
