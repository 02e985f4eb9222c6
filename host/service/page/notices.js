// The three lines at the top of the page: a lost connection, a failure, and what has just been done.

const CONFIRMATION_MS = 6000;

/** @param {string} id @param {string} text */
const write = (id, text) => document.getElementById(id)?.replaceChildren(...(text ? [text] : []));

/** @param {string} text */
export const notify = (text) => write("notice", text);

/** @param {boolean} isLost */
export const showConnection = (isLost) =>
  write("connection", isLost ? "The service does not answer, so what is shown may be out of date. Trying again." : "");

/** @type {ReturnType<typeof setTimeout> | undefined} */
let fading;

/** It outlasts a change of view, since that often follows. @param {string} text */
export function confirmDone(text) {
  write("done", text);
  clearTimeout(fading);
  fading = setTimeout(() => write("done", ""), CONFIRMATION_MS);
}

/** @param {unknown} error */
export function complain(error) {
  if (!(error instanceof Error) || error.name === "AbortError") return;
  notify(error instanceof TypeError ? "That did not reach the service. Try again in a moment." : error.message);
}
