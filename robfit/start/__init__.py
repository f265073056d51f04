"""A high-breakdown first fit, from which the scale is taken and the path sets out."""
