"""Comparing runs over their training seeds."""
