"""Observations: the numbers that an asked train sees."""
