"""The standardized design, and the few products with it that the solvers need."""
