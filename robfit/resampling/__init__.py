"""Inference that fits again: on other rows, or under another penalty."""
