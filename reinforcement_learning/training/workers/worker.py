"""A collector with its own copy of the policy, and the interface through which the learner reaches it."""

import pickle
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import torch

from reinforcement_learning.common.batches import Transitions
from reinforcement_learning.common.kept_code import adopt_code
from reinforcement_learning.common.module_copies import Files
from reinforcement_learning.formats.checkpoint import load_weights
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.learners.buffers.rollout import Rollout
from reinforcement_learning.observations.registry import make_builder
from reinforcement_learning.policies.classes import Recipe
from reinforcement_learning.scenarios.sources import Source
from reinforcement_learning.training.collector import Collector
from reinforcement_learning.training.metrics import Stats
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.settings import RunSettings


@dataclass
class WorkerSpec:
    """All that a worker needs to start, wherever it runs."""

    config: RunSettings
    policy: Recipe
    sources: list[Source]
    layout: Layout
    seed: tuple[int, ...]
    code: dict[str, Files] = field(default_factory=dict)  # The user's, by its pinned names.


class Request(NamedTuple):
    transitions: int
    conditions: Conditions
    weights: bytes  # Pickled at once, as the learner goes on changing them.


class Result(NamedTuple):
    transitions: Transitions
    totals: Totals
    stats: Stats


class WorkerDied(Exception):
    pass


class RemoteWorker(Protocol):
    """A `Worker` in another process, here or on a Ray cluster."""

    def serve(self, request: Request) -> Result:
        """Waits for the result. Raises `WorkerDied`, or whatever the worker's own code raised."""

    def close(self) -> None:
        """Ends it at once, and with it a `serve` that is waiting."""


class Worker:
    def __init__(self, spec: WorkerSpec) -> None:
        self._spec = spec

    @cached_property
    def _collector(self) -> Collector:
        """Made for the first request, so that a fault in here is reported, and not taken for a death."""
        torch.set_num_threads(1)
        adopt_code(self._spec.code)
        spec, config = self._spec, self._spec.config
        builder = make_builder(layout=spec.layout)
        policy = spec.policy.on_device(config.worker_device).make(
            builder.layout(), evaluation_mode=False
        )  # It explores.
        policy.reseed(hash(spec.seed) % 2**32)
        return Collector(config, spec.policy.config, spec.sources, policy, builder, spec.seed)

    def serve(self, request: Request) -> Result:
        collector = self._collector
        load_weights(collector.policy, pickle.loads(request.weights))
        collector.policy.set_progress(request.conditions.progress)
        rollout, totals = Rollout(), Totals()
        while rollout.fresh < request.transitions:
            collector.collect(totals, request.conditions, rollout.add)
        return Result(rollout.drain(), totals, collector.take_stats())
