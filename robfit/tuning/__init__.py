"""From a start to a Choice of penalty, lambda and refit."""
