"""Fixed effects, as in `y ~ x | firm + year`: absorbed under the robust weights, never built."""
