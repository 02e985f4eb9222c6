import assert from "node:assert/strict";
import { test } from "node:test";

import { dryRun } from "./sdk/testing.js";

test("it ends only the overloaded stage", () => {
  const { stages } = dryRun("constant --rate 1,20 --target sim:slots=4 --constraint PLUGIN:ttft=1s");
  assert.deepEqual([stages[0].stop_reason, stages[1].stop_reason], ["max-duration", "ttft-too-high"]);
});
