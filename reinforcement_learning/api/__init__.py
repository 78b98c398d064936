"""The kit from Python. Keyword arguments have the names of the flags, and bad input raises `KitError`."""
