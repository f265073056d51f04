"""What every stage of a fit shares: the data as arrays, the settings, and unpenalized refits."""
