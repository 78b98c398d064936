"""A collector with its own copy of the policy, and the interface through which the learner reaches it."""

import pickle
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import torch

from reinforcement_learning.batches import Transitions
from reinforcement_learning.learners.buffers.rollout import Rollout
from reinforcement_learning.learners.hyperparameters import Hyperparameters
from reinforcement_learning.observations.registry import builder_for
from reinforcement_learning.policies.construction import construct
from reinforcement_learning.scenarios.sources import Source
from reinforcement_learning.training.collector import Collector
from reinforcement_learning.training.config import RunConfig
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.stats import Stats


@dataclass
class WorkerSpec:
    """All that a worker needs to start, wherever it runs."""

    config: RunConfig
    learner_config: Hyperparameters
    sources: list[Source]
    layout: dict[str, Any]
    seed: tuple[int, ...]


class Request(NamedTuple):
    transitions: int
    conditions: Conditions


class Result(NamedTuple):
    transitions: Transitions
    totals: Totals
    stats: Stats


class WorkerDied(Exception):
    pass


class WorkerPool(Protocol):
    """Numbered workers, in processes here or as Ray actors. Each has at most one request at a time."""

    def start(self, number: int, spec: WorkerSpec) -> None:
        """Start this worker, or replace it."""

    def send(self, number: int, request: Request, weights: bytes) -> None: ...

    def wait(self, numbers: list[int], seconds: float) -> list[int]:
        """Those of these workers that have a result or have died, as soon as there is one."""

    def receive(self, number: int) -> Result:
        """Raises `WorkerDied`, or whatever the worker's own code raised."""

    def close(self) -> None: ...


class Worker:
    def __init__(self, spec: WorkerSpec) -> None:
        torch.set_num_threads(1)
        config = spec.config
        learner_config = replace(spec.learner_config, device=config.worker_device)
        builder = builder_for(spec.layout, "This run")
        self._policy = construct(config.policy, builder, learner_config, evaluation_mode=True)
        self._policy.reseed(hash(spec.seed) % 2**32)
        self._collector = Collector(
            config, learner_config.gamma, spec.sources, self._policy, builder, spec.seed
        )

    def serve(self, request: Request, weights: bytes) -> Result:
        self._policy.load_weights(pickle.loads(weights))
        self._policy.set_progress(request.conditions.progress)
        rollout, totals = Rollout(), Totals()
        while rollout.fresh < request.transitions:
            self._collector.collect(totals, request.conditions, rollout.add)
        return Result(rollout.drain(), totals, self._collector.take_stats())
