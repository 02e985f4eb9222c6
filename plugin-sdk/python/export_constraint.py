"""Where the compiler starts."""

import plugin
from loadcell.constraint import Watch, WitWorld

__all__ = ["Watch", "WitWorld", "plugin"]
