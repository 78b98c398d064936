"""What all packages share: batches, settings, files, processes and users' code."""
