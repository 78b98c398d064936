"""The planner: reservations, search, improvement, repair and dispatch."""
