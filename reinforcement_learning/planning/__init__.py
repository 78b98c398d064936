"""The planner: SIPP, prioritised planning, LNS and MCP. `planner.py` puts them together."""
