"""From a design and options to an estimate: the start, the scale, the path and lambda."""
