"""Scoring policies in the stock environment, and showing the results."""
