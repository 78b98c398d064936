"""Other processes: workers that collect, here or on a Ray cluster, and the learners of `torchrun`."""
