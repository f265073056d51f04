"""Arrays in, a Solution out. The only package that imports numba."""
