"""From a Choice to the Estimate that inference reads."""
