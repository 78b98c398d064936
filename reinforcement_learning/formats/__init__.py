"""Checkpoints, and the other files that the kit stores."""
