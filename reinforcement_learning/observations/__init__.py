"""Observation builders: what a train sees, when it is asked, and what its answers mean."""
