"""Learners, simple baselines, checkpoint files, and how a POLICY is found and played."""
