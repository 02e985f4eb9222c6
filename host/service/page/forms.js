// Forms and their controls.

import { Refusal } from "./api.js";
import { h } from "./dom.js";
import { asText, parseJson, wholeNumber } from "./json.js";
import { complain, confirmDone, notify } from "./notices.js";

/** @import { Child } from "./dom.js" */
/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

/** @param {string} name @param {unknown} [value] @param {Partial<HTMLInputElement>} [more] */
export const input = (name, value, more) => h("input", { name, value: asText(value), ...more });

/** @param {string} name @param {(string | [string, string])[]} choices Values, with any labels. @param {unknown} [chosen] */
export function select(name, choices, chosen) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  return h(
    "select",
    { name },
    ...pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

let fieldCount = 0;

/** @param {string} label @param {Control} control @param {string} [help] */
export function field(label, control, help) {
  control.id = `field-${++fieldCount}`;
  control.setAttribute("aria-describedby", `${control.id}-notes`);
  const notes = h("div", { id: `${control.id}-notes` }, h("p", { className: "problem" }), help && h("small", {}, help));
  return h("div", { className: "field" }, h("label", { htmlFor: control.id }, label), control, notes);
}

/** @param {string} legend @param {...Child} fields */
export const group = (legend, ...fields) => h("fieldset", {}, h("legend", {}, legend), ...fields);

/** @param {string} name @param {unknown} value */
export const jsonArea = (name, value) =>
  h("textarea", { name, rows: 3, spellcheck: false, value: JSON.stringify(value) });

/** One item on each line, since a name may hold a comma. @param {string} name @param {string[]} [list] */
export const linesArea = (name, list = []) =>
  h("textarea", { name, rows: 2, spellcheck: false, value: list.join("\n") });

/** @param {string} name @param {Record<string, string>} [labels] */
export const labelsArea = (name, labels = {}) =>
  linesArea(
    name,
    Object.entries(labels).map((pair) => pair.join("=")),
  );

/** @param {string} name @param {unknown} [value] */
export const countInput = (name, value) =>
  input(name, value, { inputMode: "numeric", pattern: " *[0-9]* *", title: "A whole number" });

/** @param {string} label @param {string} name @param {string} value @param {boolean} checked */
export const checkbox = (label, name, value, checked) =>
  h("label", { className: "tick" }, input(name, value, { type: "checkbox", checked }), label);

/** A group at which the problems of the field `name` are shown. @param {string} legend @param {string} name @param {...Child} fields */
export const namedGroup = (legend, name, ...fields) =>
  Object.assign(group(legend, h("p", { className: "problem" }), ...fields), { name });

/** What a form holds, by its controls' names. */
export class Entries extends FormData {
  /** Null if it is empty. @param {string} name */
  text(name) {
    return String(this.get(name) ?? "").trim() || null;
  }

  /** @param {string} name */
  count(name) {
    return wholeNumber(this.text(name));
  }

  /** @param {string} name */
  lines(name) {
    return (this.text(name) ?? "").split("\n").flatMap((line) => line.trim() || []);
  }

  /** @param {string} name */
  labels(name) {
    const pairs = this.lines(name).map((line) => {
      const [key, ...value] = line.split("=");
      if (value.length === 0) throw problemAt(name, `write KEY=VALUE, and not “${line}”`);
      return [key.trim(), value.join("=").trim()];
    });
    return Object.fromEntries(pairs);
  }

  /** @param {string} name @param {unknown} empty */
  json(name, empty) {
    try {
      return parseJson(this.text(name) ?? JSON.stringify(empty));
    } catch (error) {
      throw problemAt(name, `this is not JSON: ${error}`);
    }
  }

  /** The texts of those controls `prefix.NAME` that are filled in. @param {string} prefix @param {string[]} names */
  filled(prefix, names) {
    const pairs = names.map((name) => [name, this.text(`${prefix}.${name}`)]);
    return Object.fromEntries(pairs.filter(([, value]) => value));
  }
}

/** @param {string} field @param {string} reason */
export const problemAt = (field, reason) => new Refusal(422, { problems: [{ field, reason }] });

/**
 * A refusal's problems are shown at the controls that are named like their fields.
 * @param {string} action @param {(entries: Entries) => Promise<string | void>} submit It gives the confirmation.
 * @param {...Child} children
 */
export function form(action, submit, ...children) {
  const general = h("p", { className: "problem", role: "alert" });
  const submitter = h("button", { className: "primary" }, action);
  const element = h("form", { className: "draft" }, ...children, general, submitter);
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (submitter.ariaBusy) return;
    submitter.ariaBusy = "true";
    notify("");
    element.querySelectorAll(".problem").forEach((note) => note.replaceChildren());
    element.querySelectorAll("[aria-invalid]").forEach((control) => control.removeAttribute("aria-invalid"));
    try {
      confirmDone((await submit(new Entries(element))) ?? "");
    } catch (error) {
      if (error instanceof Refusal) showProblems(element, general, error);
      else complain(error);
    }
    submitter.ariaBusy = null;
  };
  return element;
}

/** @param {HTMLFormElement} element @param {HTMLElement} general @param {Refusal} refusal */
function showProblems(element, general, { problems, message }) {
  if (problems.length === 0) general.append(withLabels(element, message));
  for (const { field, reason } of problems.toReversed()) {
    const control = nearestControl(element, field);
    const place = control instanceof HTMLFieldSetElement ? control : control?.parentElement;
    const text = withLabels(element, reason);
    (place?.querySelector(".problem") ?? general).prepend(control?.name === field ? `${text} ` : `${field}: ${text} `);
    control?.setAttribute("aria-invalid", "true");
    (control?.querySelector("input") ?? control)?.focus();
  }
}

/** The field's own control, or else that of the nearest field that holds it. @param {HTMLFormElement} element @param {string} field */
function nearestControl(element, field) {
  for (let name = field; name; name = name.replace(/[.[]?[^.[]*$/, "")) {
    const control = /** @type {Control | HTMLFieldSetElement | RadioNodeList | null} */ (
      element.elements.namedItem(name)
    );
    if (control instanceof HTMLElement) return control;
  }
  return null;
}

/** The service names a field as its API does, and the user sees a label. @param {HTMLFormElement} element @param {string} text */
function withLabels(element, text) {
  return text.replace(/`([a-z]+[._][\w.-]+|columns|time-unit|date-order)`/g, (whole, name) => {
    const label = /** @type {?Control} */ (element.elements.namedItem(name))?.labels?.[0]?.textContent;
    return label ? `“${label}”` : whole;
  });
}
