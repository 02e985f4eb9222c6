// Requests to the service.

import { parseJson } from "./json.js";
import { token } from "./token.js";

/** Says after each request how it went, with the event `answered`, `unreachable` or `unknown-token`. */
export const connection = new EventTarget();

/** What a proxy answers for a service that is away. */
const GATEWAY_STATUSES = [502, 503, 504];

export class Refusal extends Error {
  /** @param {number} status @param {{ message?: string, problems?: { field: string, reason: string }[] }} body */
  constructor(status, body) {
    super(body.message ?? `The service answers ${status}. Try again in a moment.`);
    this.status = status;
    this.problems = body.problems ?? [];
  }
}

/** A failure of the network. Browsers throw a TypeError for that, as they do for a fault in this page. */
class Unreachable extends TypeError {}

/** @param {unknown} error @returns {never} */
function throwNetworkError(error) {
  if (!(error instanceof TypeError)) throw error;
  connection.dispatchEvent(new Event("unreachable"));
  throw new Unreachable(error.message);
}

/** Whether asking again may help. @param {unknown} error */
export const mayPass = (error) =>
  error instanceof Unreachable || (error instanceof Refusal && [429, ...GATEWAY_STATUSES].includes(error.status));

/**
 * A file is sent as it is, and any other body as JSON.
 * @param {string} method @param {string} path @param {unknown} [body] @param {AbortSignal} [signal]
 */
export async function send(method, path, body, signal) {
  const tell = (/** @type {string} */ event) => connection.dispatchEvent(new Event(event));
  const response = await fetch(`api/v1${path}`, {
    method,
    signal,
    headers: { authorization: `Bearer ${encodeURI(token())}` },
    body: body instanceof Blob || body === undefined ? body : JSON.stringify(body),
  }).catch(throwNetworkError);
  const refusal = response.ok ? null : await response.json().catch(() => ({}));
  tell(GATEWAY_STATUSES.includes(response.status) && !refusal.problems ? "unreachable" : "answered");
  if (response.status === 401) tell("unknown-token");
  if (!response.ok) throw new Refusal(response.status, refusal);
  return response;
}

/** @param {string} path @param {AbortSignal} [signal] */
export const get = async (path, signal) =>
  parseJson(await (await send("GET", path, undefined, signal)).text().catch(throwNetworkError));

/** @param {string} path */
export const items = async (path) => (await get(path)).items;

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Waits for a service that is away for a while.
 * @template Answer @param {() => Promise<Answer>} ask @param {AbortSignal} signal
 */
export async function patiently(ask, signal) {
  for (;;) {
    try {
      return await ask();
    } catch (error) {
      if (!mayPass(error)) throw error;
    }
    await pause(1000);
    signal.throwIfAborted();
  }
}

/**
 * Gives a function that has `load` run soon. Changes come in bursts, and each burst costs one request.
 * @param {() => Promise<void>} load @param {AbortSignal} signal
 */
export function refresher(load, signal) {
  let isStale = false;
  let isLoading = false;
  return async () => {
    isStale = true;
    if (isLoading) return;
    isLoading = true;
    try {
      while (isStale) {
        isStale = false;
        await patiently(load, signal);
        await pause(250);
      }
    } finally {
      isLoading = false;
    }
  };
}

/**
 * Reads a stream, and opens it again if it breaks. It is closed while the tab is hidden, since a
 * browser has only six connections for all of a site's tabs.
 * @param {string} path @param {AbortSignal} signal
 * @param {(text: string, isFirst: boolean) => void} take
 * @param {() => boolean} [isOver] Asked when the service ends the stream.
 */
export async function follow(path, signal, take, isOver = () => false) {
  while (!signal.aborted) {
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener("visibilitychange", () => attempt.abort(), { signal: either });
    try {
      const body = document.hidden ? null : (await send("GET", path, undefined, either)).body;
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let isFirst = true; reader; isFirst = false) {
        const { value } = await reader.read();
        if (value === undefined) break;
        take(value, isFirst);
      }
      if (reader && isOver()) return;
    } catch (error) {
      if (error instanceof Refusal && !mayPass(error)) throw error;
    } finally {
      attempt.abort();
    }
    await pause(1000);
  }
}

/** @param {Response} response @param {string} name */
export async function save(response, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
