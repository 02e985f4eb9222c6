// The token that this tab signed in with. Each tab keeps its own, so signing in elsewhere as another
// team cannot change whom this one acts for. A new tab starts with the last that was used.

const KEY = "loadcell-token";

/** An empty one says that this tab has signed out. */
export function token() {
  if (sessionStorage.getItem(KEY) === null) sessionStorage.setItem(KEY, localStorage.getItem(KEY) ?? "");
  return sessionStorage.getItem(KEY) ?? "";
}

/** @param {string} secret */
export function keepToken(secret) {
  sessionStorage.setItem(KEY, secret);
  localStorage.setItem(KEY, secret);
}

export function forgetToken() {
  if (localStorage.getItem(KEY) === token()) localStorage.removeItem(KEY);
  sessionStorage.setItem(KEY, "");
}
