"""The control `signals`: trains drive by themselves, and are asked only at decision points."""
