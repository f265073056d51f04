"""Arrays in, a Solution out."""
