"""Profiles: plugins that decide what load to send."""

import dataclasses
import itertools
import json
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from wit_world.imports import context, drive

from . import Parameter, PluginError, View, call_plugin, description, parameters

BATCH = 4096


@dataclasses.dataclass(kw_only=True)
class Load:
    """One stage's load: `streams` in a closed loop, a `rate` a second, or `arrivals` at these seconds."""

    streams: int | None = None
    rate: float | None = None
    arrivals: Iterable[float] | None = None
    poisson: bool = False
    max_concurrency: int | None = None
    steady: bool = False
    """For streams: the first wave is warm-up, and the load is kept up for the last."""
    label: str | None = None
    model: str | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    requests: int | None = None
    duration_s: float | None = None
    measured: bool = True


class Stage(View):
    """A stage that has started. `raw` has every call of the interface."""

    def __init__(self, raw: drive.Stage) -> None:
        super().__init__(raw.view())
        self.raw = raw

    def set_streams(self, streams: int, at_s: float = 0) -> None:
        """From this time on; one in the past means now."""
        self.raw.set_streams(streams, at_s)

    def wait_until(self, time_s: float) -> bool:
        """False once sending has stopped."""
        return self.raw.wait_until(time_s)

    def stop(self, reason: str, cancel: bool = False) -> None:
        self.raw.stop(reason, cancel)

    def finish(self) -> View:
        """Waits for the stage's end."""
        self.raw.finish()
        return View(self.raw_view)


class Run:
    """The run that a profile drives."""

    def __init__(self) -> None:
        self.parameters = parameters()
        self.seed = context.seed()
        self.random = random.Random(self.seed)
        self.objectives = dict(context.objectives())

    def stage(self, load: Load) -> View:
        """Runs one stage to its end."""
        return self.start(load).finish()

    def start(self, load: Load) -> Stage:
        """For streams it returns at once; otherwise when all is planned, or sending has stopped."""
        if load.streams is None and load.rate is None and load.arrivals is None:
            raise PluginError("a load needs streams, a rate or arrivals")
        stage = _set_up(load)
        times_s = iter(self._arrivals(load))
        # The first batch goes in before the clock starts, so that no arrival is born late.
        has_more = _schedule_batch(stage, times_s)
        stage.start()
        while has_more:
            has_more = _schedule_batch(stage, times_s)
        return Stage(stage)

    def plan_stages(self, count: int) -> None:
        drive.plan_stages(count)

    def models(self) -> list[str]:
        return drive.models()

    def conclude(self, **conclusion: object) -> None:
        """Sets the conclusion. A `summary` in it closes the console output."""
        drive.conclude(json.dumps(conclusion))

    def _arrivals(self, load: Load) -> Iterable[float]:
        if load.arrivals is not None or (rate := load.rate) is None:
            return load.arrivals or ()
        if load.poisson:
            gaps = random.Random(self.seed)
            return itertools.accumulate((gaps.expovariate(rate) for _ in itertools.count()), initial=0.0)
        return (count / rate for count in itertools.count())


def _set_up(load: Load) -> drive.Stage:
    usual = f"{load.rate:.4g}/s" if load.rate is not None else "arrivals"
    if load.streams is not None:
        usual = f"{load.streams} stream{'' if load.streams == 1 else 's'}"
    stage = drive.Stage(load.label or usual)
    stage.set_measured(load.measured)
    stage.set_token_counts(load.prompt_tokens, load.output_tokens)
    if load.streams is not None:
        stage.set_streams(load.streams, 0.0)
        if load.steady:
            stage.set_warmup(load.streams, 0.0)
            stage.hold_load()
    if load.rate is not None:
        stage.declare_rate(load.rate)
    if load.max_concurrency is not None:
        stage.set_concurrency_cap(load.max_concurrency)
    if load.model is not None:
        stage.set_model(load.model)
    if load.requests is not None or load.duration_s is not None:
        stage.set_limits(load.requests, load.duration_s)
    return stage


def _schedule_batch(stage: drive.Stage, times_s: Iterator[float]) -> bool:
    batch = [float(time_s) for time_s in itertools.islice(times_s, BATCH)]
    return bool(batch) and stage.schedule(batch)


_exported: list[tuple[str, Callable[[Run], None]]] = []


def profile(
    name: str, version: str, summary: str, parameters: Sequence[Parameter] = (), **more: Any
) -> Callable[[Callable[[Run], None]], None]:
    """Makes a function the plugin. `more` is for the rest of `describe`, such as `default_limits`."""
    return lambda run: _exported.append((description(name, version, summary, parameters, **more), run))


class WitWorld:
    """What the component exports."""

    def describe(self) -> str:
        return _exported[0][0]

    def run(self) -> None:
        call_plugin(lambda: _exported[0][1](Run()))
