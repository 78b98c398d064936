"""Training: the collector, the trainer, and what a run writes."""
