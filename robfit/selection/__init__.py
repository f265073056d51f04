"""From a design and options to an estimate: the start, the scale, the path and lambda."""

from robfit.selection import trimming  # noqa: F401  (it registers its steps)
