"""Losses, penalties, families, leverage weights and scales: each formula, written once."""
