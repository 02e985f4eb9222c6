import { SCOPE, constraint } from "./sdk/constraint.js";

export default constraint(
  {
    name: "my-plugin",
    version: "0.1.0",
    summary: "Ends a stage whose TTFT is too high",
    parameters: [{ name: "ttft", type: "duration", help: "The highest p95 TTFT over the last 5 s", default: "1s" }, SCOPE],
  },
  // Called before each stage. What it returns is called every 100 ms.
  (parameters) => (stage, control) => {
    if ((stage.metric("ttft_ms", "p95", 5) ?? 0) > parameters.ttft * 1000) {
      control.drain("ttft-too-high", parameters.scope);
    }
  },
);
