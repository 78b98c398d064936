"""A collector with its own copy of the policy, and the interface through which the learner reaches it."""

import pickle
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import torch

from reinforcement_learning.observations.registry import builder_for
from reinforcement_learning.policies import resolve
from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.policies.rollout import Rollout
from reinforcement_learning.policy import Transitions
from reinforcement_learning.railway.sources import Source
from reinforcement_learning.training.collector import Collector
from reinforcement_learning.training.config import RunConfig
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.tally import Tally


@dataclass
class Assignment:
    """All that a worker needs to start, wherever it runs."""

    config: RunConfig
    learner_config: Hyperparameters
    sources: list[Source]
    layout: dict[str, Any]
    seed: tuple[int, ...]


class Order(NamedTuple):
    transitions: int
    conditions: Conditions


class Delivery(NamedTuple):
    transitions: Transitions
    totals: Totals
    tally: Tally


class WorkerDied(Exception):
    pass


class Crew(Protocol):
    """Numbered workers, in processes here or as Ray actors. Each has at most one order at a time."""

    def hire(self, number: int, assignment: Assignment) -> None:
        """Start this worker, or replace it."""

    def send(self, number: int, order: Order, weights: bytes) -> None: ...

    def wait(self, numbers: list[int], seconds: float) -> list[int]:
        """Those of these workers that have delivered or died, as soon as there is one."""

    def receive(self, number: int) -> Delivery:
        """Raises `WorkerDied`, or whatever the worker's own code raised."""

    def close(self) -> None: ...


class Worker:
    def __init__(self, assignment: Assignment) -> None:
        torch.set_num_threads(1)
        config = assignment.config
        learner_config = replace(assignment.learner_config, device=config.worker_device)
        builder = builder_for(assignment.layout, "This run")
        policy_class = resolve.find_class(config.policy, resolve.LEARNERS)
        self._policy = resolve.construct(policy_class, builder, learner_config, evaluation_mode=True)
        self._policy.reseed(hash(assignment.seed) % 2**32)
        self._collector = Collector(
            config, learner_config.gamma, assignment.sources, self._policy, builder, assignment.seed
        )

    def fill(self, order: Order, weights: bytes) -> Delivery:
        self._policy.load_weights(pickle.loads(weights))
        rollout, totals = Rollout(), Totals()
        while rollout.fresh < order.transitions:
            self._collector.collect(totals, order.conditions, rollout.add)
        return Delivery(rollout.drain(), totals, self._collector.take_tally())
