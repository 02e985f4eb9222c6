from loadcell import Parameter, View
from loadcell.constraint import SCOPE, Constraint, Control, constraint

TTFT = Parameter("ttft", "duration", "The highest p95 TTFT over the last 5 s", default="1s")


@constraint("my-plugin", "0.1.0", "Ends a stage whose TTFT is too high", [TTFT, SCOPE])
class Plugin(Constraint):
    def check(self, stage: View, control: Control) -> None:
        ttft_ms = stage.metric("ttft_ms", "p95", last_s=5)
        if ttft_ms is not None and ttft_ms > self.parameters["ttft"] * 1000:
            control.drain("ttft-too-high", self.parameters["scope"])
