"""Where learners keep experience."""
