"""Constraints: plugins that end a stage."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from wit_world.imports import observe, restrain

from . import Parameter, View, call_plugin, description, parameters

Scope = Literal["current", "all"]
SCOPE = Parameter("scope", "text", "`all` also skips the higher loads", "current", choices=("current", "all"))


class Control:
    """A constraint's hold on one stage. A reason becomes the stage's `stop_reason`."""

    def __init__(self, control: restrain.Control) -> None:
        self._control = control

    def limit_requests(self, count: int, reason: str, scope: Scope = "current") -> None:
        """In `begin`: exactly this many measured requests are sent."""
        self._control.limit_requests(count, reason, restrain.Scope[scope.upper()])

    def limit_duration(self, duration_s: float, reason: str, scope: Scope = "current") -> None:
        """In `begin`: sending stops at exactly this time."""
        self._control.limit_duration(duration_s, reason, restrain.Scope[scope.upper()])

    def drain(self, reason: str, scope: Scope = "current") -> None:
        """In `check`: stops sending, and lets what is in flight end."""
        self._control.drain(reason, restrain.Scope[scope.upper()])

    def cancel(self, reason: str, scope: Scope = "current") -> None:
        """In `check`: stops sending, and cancels what is in flight."""
        self._control.cancel(reason, restrain.Scope[scope.upper()])


class Constraint:
    """One is made for each stage. A stage and a control may be used only in the call that gave them."""

    def __init__(self) -> None:
        self.parameters = parameters()

    def begin(self, stage: View, control: Control) -> None:
        """Called before the stage starts."""

    def check(self, stage: View, control: Control) -> None:
        """Called every 100 ms while the stage runs, and once when it has ended."""


_exported: list[tuple[str, type[Constraint]]] = []
_current: list[Constraint] = []


def constraint(
    name: str, version: str, summary: str, parameters: Sequence[Parameter] = (), **more: Any
) -> Callable[[type[Constraint]], type[Constraint]]:
    """Makes a class the plugin. `more` is for the rest of `describe`, such as `is_limit`."""

    def export(made: type[Constraint]) -> type[Constraint]:
        _exported.append((description(name, version, summary, parameters, **more), made))
        return made

    return export


class WitWorld:
    """What the component exports."""

    def describe(self) -> str:
        return _exported[0][0]


class Watch:
    """The hooks that it exports."""

    def begin(self, stage: observe.View, control: restrain.Control) -> None:
        def begin_anew() -> None:
            _current[:] = [_exported[0][1]()]
            _current[0].begin(View(stage), Control(control))

        call_plugin(begin_anew)

    def check(self, stage: observe.View, control: restrain.Control) -> None:
        call_plugin(lambda: _current[0].check(View(stage), Control(control)))
