"""Scoring policies, and showing the results."""
