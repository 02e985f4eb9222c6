// Profiles: plugins that decide what load to send.

import * as context from "loadcell:plugin/context@1.0.0";
import * as drive from "loadcell:plugin/drive@1.0.0";

import { PluginError, View, callPlugin, parameters, release } from "./loadcell.js";

const BATCH = 4096;

/**
 * @typedef {object} Load One stage's load: `streams` in a closed loop, a `rate` a second, or `arrivals` at these seconds.
 * @property {number} [streams]
 * @property {number} [rate]
 * @property {Iterable<number>} [arrivals]
 * @property {boolean} [poisson]
 * @property {number} [maxConcurrency]
 * @property {boolean} [steady] For streams: the first wave is warm-up, and the load is kept up for the last.
 * @property {string} [label]
 * @property {string} [model]
 * @property {number} [promptTokens]
 * @property {number} [outputTokens]
 * @property {number} [requests]
 * @property {number} [durationS]
 * @property {boolean} [measured]
 */

/** A stage that has started. Until it is finished, `raw` has every call of the interface. */
export class Stage extends View {
  /** @param {drive.Stage} raw */
  constructor(raw) {
    super(raw.view());
    this.raw = raw;
  }

  /**
   * From this time on; one in the past means now.
   * @param {number} streams
   */
  setStreams(streams, atS = 0) {
    this.raw.setStreams(whole(streams), atS);
  }

  /**
   * False once sending has stopped.
   * @param {number} timeS
   */
  waitUntil(timeS) {
    return this.raw.waitUntil(timeS);
  }

  /** @param {string} reason */
  stop(reason, cancel = false) {
    this.raw.stop(reason, cancel);
  }

  /** Waits for the stage's end. */
  finish() {
    this.raw.finish();
    release(this.raw);
    return new View(this.rawView);
  }
}

/** The run that a profile drives. `Math.random` follows the run's seed. */
export class Run {
  parameters = parameters();
  seed = context.seed();
  objectives = Object.fromEntries(context.objectives());

  /**
   * Runs one stage to its end.
   * @param {Load} load
   */
  stage(load) {
    return this.start(load).finish();
  }

  /**
   * For streams it returns at once; otherwise when all is planned, or sending has stopped.
   * @param {Load} load
   */
  start(load) {
    if ((load.streams ?? load.rate ?? load.arrivals) === undefined) {
      throw new PluginError("a load needs streams, a rate or arrivals");
    }
    const stage = setUp(load);
    const timesS = (load.arrivals ?? atRate(load))[Symbol.iterator]();
    // The first batch goes in before the clock starts, so that no arrival is born late.
    let hasMore = scheduleBatch(stage, timesS);
    stage.start();
    while (hasMore) hasMore = scheduleBatch(stage, timesS);
    return new Stage(stage);
  }

  /** @param {number} count */
  planStages(count) {
    drive.planStages(count);
  }

  models() {
    return drive.models();
  }

  /**
   * Sets the conclusion. A `summary` in it closes the console output.
   * @param {Record<string, unknown>} conclusion
   */
  conclude(conclusion) {
    drive.conclude(JSON.stringify(conclusion));
  }
}

/**
 * The bindings would turn 2.5 into 2 and NaN into 0 without a word.
 * @param {number} count
 */
function whole(count) {
  if (!Number.isInteger(count) || count < 0 || count >= 2 ** 32) throw new PluginError(`${count} is not a count`);
  return count;
}

/** @param {Load} load */
function setUp({ streams, rate, requests, durationS, ...load }) {
  const open = rate === undefined ? "arrivals" : `${Number(rate.toPrecision(4))}/s`;
  const stage = new drive.Stage(load.label ?? (streams === undefined ? open : `${streams} stream${streams === 1 ? "" : "s"}`));
  stage.setMeasured(load.measured ?? true);
  stage.setTokenCounts(load.promptTokens, load.outputTokens);
  if (streams !== undefined) stage.setStreams(whole(streams), 0);
  if (streams !== undefined && load.steady) {
    stage.setWarmup(BigInt(streams), 0);
    stage.holdLoad();
  }
  if (rate !== undefined) stage.declareRate(rate);
  if (load.maxConcurrency !== undefined) stage.setConcurrencyCap(whole(load.maxConcurrency));
  if (load.model !== undefined) stage.setModel(load.model);
  if ((requests ?? durationS) !== undefined) {
    stage.setLimits(requests === undefined ? undefined : BigInt(whole(requests)), durationS);
  }
  return stage;
}

/** @param {Load} load */
function* atRate({ rate, poisson }) {
  for (let count = 0; rate !== undefined; count += poisson ? -Math.log(1 - Math.random()) : 1) yield count / rate;
}

/**
 * @param {drive.Stage} stage
 * @param {Iterator<number>} timesS
 */
function scheduleBatch(stage, timesS) {
  const batch = [];
  for (let next; batch.length < BATCH && !(next = timesS.next()).done; ) batch.push(next.value);
  return batch.length > 0 && stage.schedule(Float64Array.from(batch));
}

/**
 * Makes a function the plugin. Export the result as the default.
 * @param {import("./loadcell.js").Description} description
 * @param {(run: Run) => void} run
 */
export function profile(description, run) {
  return { describe: () => JSON.stringify(description), run: () => callPlugin(() => run(new Run())) };
}
