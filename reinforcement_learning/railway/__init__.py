"""The railway as arrays, and the compiled simulator."""
