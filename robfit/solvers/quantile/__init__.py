"""Solvers for the check loss."""
