"""The predictors' missing and wrong cells: which they are, and what stands in for them."""
