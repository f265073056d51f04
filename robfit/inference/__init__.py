"""What can be said of an estimate: its variance, its influence function and its outliers."""
