"""Run under torchrun: trains some variants, and has every rank write down where it ended."""

import sys
import weakref
from pathlib import Path

import torch

from reinforcement_learning.learners import distributed
from reinforcement_learning.training.trainer import Trainer
from reinforcement_learning.training.workers import torchrun
from tests.helpers import SMALL_RUN, setup_of
from tests.learners.variants import flags_of

folder, variants = Path(sys.argv[1]), sys.argv[2:]
common = [*SMALL_RUN, "--decisions", 12_000, "--evaluations", 1]
settings = {v: setup_of(*common, *flags_of(v), "--out", folder / v) for v in variants}
with torchrun.joined():
    group = weakref.ref(torch.distributed.group.WORLD)
    for variant in variants:
        # The last is stopped by a callback, which only the first rank calls.
        stop = (lambda line: line["decisions"] > 6000) if variant == variants[-1] else None
        trainer = Trainer(settings[variant], stop)
        trainer.run()
        ending = {"weights": trainer.policy.weights(), "loss": trainer.policy.loss}
        torch.save(ending, folder / f"{variant}-{distributed.rank()}.pt")
assert group() is None, "its threads outlive Python, and now and then abort the exit"
