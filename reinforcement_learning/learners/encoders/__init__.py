"""What `--network` chooses: the layers between an observation and a learner's heads."""
