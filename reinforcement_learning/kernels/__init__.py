"""Compiling and caching kernels, and the few data structures that they share."""
