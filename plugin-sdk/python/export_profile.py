"""Where the compiler starts."""

import plugin
from loadcell.profile import WitWorld

__all__ = ["WitWorld", "plugin"]
