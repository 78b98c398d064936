"""The railway as arrays: scenarios, the compiled simulator, and the bridge to flatland-rl."""
