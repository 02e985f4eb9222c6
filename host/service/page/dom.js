// The parts that views are made of. Text only ever becomes a text node, so no name can be markup.

import { send } from "./api.js";
import { complain, confirmDone, notify } from "./notices.js";

/**
 * @typedef {Node | string | null | undefined | false} Child
 * @typedef {{ me: import("./types.js").Caller, parts: string[], query: URLSearchParams, signal: AbortSignal,
 *   memory: import("./memory.js").Memory, reload: () => void }} Visit
 */

/** @param {Child[]} children @returns {(Node | string)[]} */
export const present = (children) => children.flatMap((child) => (child ? [child] : []));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} [properties] @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

/** It shows that it is busy until `act` is done, and takes no second press meanwhile. @param {string} label @param {() => unknown} act */
export function button(label, act) {
  const element = h("button", { type: "button" }, label);
  element.onclick = async () => {
    if (element.ariaBusy) return;
    notify("");
    element.ariaBusy = "true";
    await Promise.resolve().then(act).catch(complain);
    element.ariaBusy = null;
  };
  return element;
}

/** A button in a table's row, which says whose it is to a screen reader. @param {string} verb @param {string} name @param {() => unknown} act */
export const rowButton = (verb, name, act) => Object.assign(button(verb, act), { ariaLabel: `${verb} ${name}` });

/** @param {string} verb @param {string} name @param {string} href */
export const opener = (verb, name, href) => h("a", { className: "button", href, ariaLabel: `${verb} ${name}` }, verb);

/**
 * @param {"Delete" | "Revoke"} verb @param {string} name @param {string} path @param {() => void} after
 * @param {string} [consequence]
 */
export function remover(verb, name, path, after, consequence = "") {
  return rowButton(verb, name, async () => {
    if (!confirm(`${verb} “${name}”? ${consequence}`)) return;
    await send("DELETE", path);
    confirmDone(`${verb}d “${name}”.`);
    after();
  });
}

/** A fact with no value is left out. @param {[string, Child][]} entries */
export function facts(entries) {
  const known = entries.filter(([, value]) => value);
  return h("dl", {}, ...known.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))));
}

/** @param {...Child} children */
export const row = (...children) => h("div", { className: "row" }, ...children);

/** @param {Child} main @param {...Child} more Shown smaller, below it. */
export const noted = (main, ...more) => h("div", {}, main, ...present(more).map((note) => h("small", {}, note)));

/**
 * @template Item
 * @param {Item[]} list @param {[string, (item: Item) => Child, string?][]} columns Each heading, cell and class.
 * @param {string} whenEmpty
 */
export function table(list, columns, whenEmpty) {
  if (list.length === 0) return h("p", { className: "card dim" }, whenEmpty);
  const cells = (/** @type {Item} */ item) =>
    columns.map(([heading, content, className = ""]) => {
      const cell = h("td", { className }, content(item));
      cell.dataset.label = heading;
      return cell;
    });
  const headings = columns.map(([heading, , className = ""]) => h("th", { className, scope: "col" }, heading));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, ...headings)),
    h("tbody", {}, ...list.map((item) => h("tr", {}, ...cells(item)))),
  );
}

/** Keeps the keyboard's place, by the id of what has it. @param {HTMLElement} parent @param {...Child} children */
export function redraw(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.id;
  parent.replaceChildren(...present(children));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** A page that the service has made. No script runs in it. @param {string} title @param {string} html */
export function frame(title, html) {
  const element = h("iframe", { title });
  element.sandbox.add("allow-same-origin");
  element.onload = () => {
    const body = element.contentDocument?.body;
    if (body) new ResizeObserver(() => (element.style.height = `${body.scrollHeight + 4}px`)).observe(body);
  };
  element.srcdoc = html;
  return element;
}
