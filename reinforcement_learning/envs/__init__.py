"""The vector environment, its engines, and the transitions that it gives."""
