// One figure of a series, with a point for each run. Positions are percentages, so it fits any width.

import { figure, labelsText, when } from "../benchmark.js";
import { h } from "../dom.js";

/** @import { Change, Point, Reading } from "../types.js" */

/** The figures that a series has, in the order of their charts, with their titles. */
export const FIGURES = new Map([
  ["capacity", "Capacity, arrivals/s"],
  ["streams", "Streams"],
  ["throughput", "Throughput, tokens/s"],
  ["inputs", "Inputs/s"],
  ["audio", "Audio, s/s"],
  ["goodput", "Goodput, requests/s"],
  ["ttft.p50", "TTFT p50, ms"],
  ["tpot.p50", "TPOT p50, ms"],
  ["e2e.p50", "E2E p50, ms"],
  ["ttft.mean", "TTFT mean, ms"],
  ["ttft.p99", "TTFT p99, ms"],
  ["tpot.p99", "TPOT p99, ms"],
  ["e2e.p99", "E2E p99, ms"],
  ["attainment", "Attainment, %"],
  ["failure-rate", "Failed requests, %"],
]);
const SHARES = ["attainment", "failure-rate"];
/** The axis spans at least this share of the highest value, so that a wobble does not look like a cliff. */
const LEAST_SPAN = 0.1;

/** @param {string} name @param {?number} value */
export const valueText = (name, value) => figure(value !== null && SHARES.includes(name) ? 100 * value : value);

/** @param {Change} change */
export function changeText({ figure: name, change }) {
  const size = (100 * change).toLocaleString("en", { signDisplay: "always", maximumFractionDigits: 1 });
  return SHARES.includes(name) ? `${size} points` : `${size}%`;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...(Node | string)} children */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** The table below has the same links for the keyboard. @param {string} href @param {string} title @param {...Node} shapes */
const link = (href, title, ...shapes) => svg("a", { href, tabindex: -1 }, svg("title", {}, title), ...shapes);

/** An interval may reach far, and is cut off beyond half of the values' own span. @param {Reading[]} readings */
function rangeOf(readings) {
  const least = Math.min(...readings.map(({ value }) => value));
  const most = Math.max(...readings.map(({ value }) => value));
  const margin = Math.max(most - least, LEAST_SPAN * most || 0.01) / 2;
  return { bottom: Math.max(0, least - margin), top: most + margin };
}

/**
 * Runs are spaced evenly, in the order of their starts. Nothing if no run has the figure.
 * @param {string} name @param {Point[]} points @param {?number} baselineId
 */
export function chart(name, points, baselineId) {
  const measured = points.flatMap((point, place) => {
    const reading = point.figures.find((reading) => reading.figure === name);
    return reading ? [{ point, place, reading }] : [];
  });
  if (measured.every(({ reading }) => name === "failure-rate" && reading.value === 0)) return null;
  const { bottom, top } = rangeOf(measured.map(({ reading }) => reading));
  const across = (/** @type {number} */ place) => `${(100 * (place + 0.5)) / points.length}%`;
  const down = (/** @type {number} */ value) =>
    `${(100 * (top - Math.min(Math.max(value, bottom), top))) / (top - bottom)}%`;

  const rules = [bottom, (bottom + top) / 2, top].flatMap((value) => [
    svg("line", { class: "rule", x2: "100%", y1: down(value), y2: down(value) }),
    svg("text", { x: -6, y: down(value), dy: 4, "text-anchor": "end" }, valueText(name, value) ?? ""),
  ]);
  const dates = [
    svg("text", { y: "100%", dy: 16 }, when(points[0].started_at) ?? ""),
    svg(
      "text",
      { x: "100%", y: "100%", dy: 16, "text-anchor": "end" },
      when(points[points.length - 1].started_at) ?? "",
    ),
  ];
  const marks = measured.flatMap(({ point, place }) => {
    const change = point.changes.find((change) => change.figure === name);
    if (!change) return [];
    const x = across(place - 0.5);
    const label = svg("text", { x, dy: -2, "text-anchor": "middle" }, changeText(change));
    return [
      svg(
        "g",
        { class: `change ${change.is_worse ? "worse" : "better"}` },
        svg("line", { x1: x, x2: x, y2: "100%" }),
        label,
      ),
    ];
  });
  const steps = measured.slice(1).map(({ point, place, reading }, before) => {
    const earlier = measured[before];
    const ends = {
      x1: across(earlier.place),
      y1: down(earlier.reading.value),
      x2: across(place),
      y2: down(reading.value),
    };
    const lines = ["reach", "step"].map((kind) => svg("line", { class: kind, ...ends }));
    return link(`#/compare?ids=${earlier.point.id},${point.id}`, `Compare ${point.name} with the run before`, ...lines);
  });
  const dots = measured.map(({ point, place, reading: { value, low, high } }) => {
    const x = across(place);
    const interval = `${valueText(name, low) ?? "0"} to ${valueText(name, high) ?? "more"}`;
    const title = `${point.name}: ${valueText(name, value)} (${interval})\n${when(point.started_at)}\n${labelsText(point.labels)}`;
    return link(
      `#/benchmarks/${point.id}`,
      title,
      svg("line", { class: "interval", x1: x, x2: x, y1: down(low ?? bottom), y2: down(high ?? top) }),
      svg("circle", {
        cx: x,
        cy: down(value),
        r: points.length > 60 ? 2 : 3.5,
        class: point.id === baselineId ? "baseline" : "",
      }),
    );
  });
  const plot = svg("svg", { "aria-hidden": "true" }, ...rules, ...dates, ...marks, ...steps, ...dots);
  return h(
    "figure",
    { className: "card" },
    h("figcaption", {}, FIGURES.get(name)),
    h("div", { className: "plot" }, plot),
  );
}
