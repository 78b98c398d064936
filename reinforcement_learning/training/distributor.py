"""Collection by several workers, behind the same methods as one `Collector`."""

import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.policies.rollout import concatenate
from reinforcement_learning.policy import Policy, Transitions
from reinforcement_learning.training.process_crew import ProcessCrew
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.tally import Tally
from reinforcement_learning.training.worker import Assignment, Crew, Delivery, Order, WorkerDied

OFF_POLICY_ORDER = 2048
SLOTS_PER_WORKER = 2**32
MOST_DEATHS_IN_A_ROW = 3


class Distributor:
    """Workers get their next order before the learner learns from the last, so that both work at once."""

    def __init__(self, assignment: Assignment, policy: Policy) -> None:
        config = assignment.config
        if not policy.works_in_batches:
            raise KitError(
                "--workers needs a policy with act_batch and step_batch. Add those, or drop the flag."
            )
        if config.stragglers and not policy.on_policy_batch:
            raise KitError(
                f"--stragglers is for on-policy learners, and {config.policy} never waits. Drop the flag."
            )
        self._assignment, self._policy, self._count = assignment, policy, config.workers
        self._needed = config.workers - config.stragglers if policy.on_policy_batch else 1
        self._order_size = ceil(policy.on_policy_batch / self._needed) or OFF_POLICY_ORDER
        self._round = self._hired = 0
        self._working: dict[int, int] = {}  # By worker: the round of its order.
        self._deaths = [0] * self._count
        self._tally = self._new_tally()
        self.crew: Crew | None = None

    def _new_tally(self) -> Tally:
        tally = Tally(np.zeros(self._assignment.layout["actions"], np.int64))
        tally.counts.update({"workers/dropped_transitions": 0, "workers/restarts": 0})
        return tally

    def collect(self, totals: Totals, conditions: Conditions, deliver: Callable[[Transitions], None]) -> None:
        now = time.perf_counter()
        fresh: dict[int, Delivery] = {}
        while len(fresh) < self._needed:
            crew = self._order_from_idle(conditions, resting=list(fresh))
            for number in crew.wait(list(self._working), seconds=1.0):
                if delivery := self._receive(crew, number):
                    fresh[number] = delivery
        self._round += 1
        self._order_from_idle(conditions, resting=[])
        now = self._tally.lap("wait", now)

        batches = []
        for number, delivery in fresh.items():
            totals.add(delivery.totals)
            self._tally.absorb(delivery.tally)
            batches.append(
                delivery.transitions._replace(slot=delivery.transitions.slot + number * SLOTS_PER_WORKER)
            )
        deliver(concatenate(batches))
        self._tally.lap("learn", now)

    def _order_from_idle(self, conditions: Conditions, resting: list[int]) -> Crew:
        idle = [
            number for number in range(self._count) if number not in self._working and number not in resting
        ]
        weights = pickle.dumps(_on_cpu(self._policy.weights())) if idle else b""
        if self.crew is None:
            self.crew = self._new_crew(len(weights))
            for number in range(self._count):
                self._hire(self.crew, number)
        for number in idle:
            self.crew.send(number, Order(self._order_size, conditions), weights)
            self._working[number] = self._round
        return self.crew

    def _new_crew(self, weight_bytes: int) -> Crew:
        config = self._assignment.config
        if config.ray is None:
            return ProcessCrew(weight_bytes)
        from reinforcement_learning.training.ray_crew import RayCrew

        return RayCrew(config.ray, config.worker_device, config.workers)

    def _hire(self, crew: Crew, number: int) -> None:
        self._hired += 1
        config = self._assignment.config
        share = replace(config, concurrent_trains=ceil(config.concurrent_trains / self._needed))
        crew.hire(number, replace(self._assignment, config=share, seed=(*self._assignment.seed, self._hired)))

    def _receive(self, crew: Crew, number: int) -> Delivery | None:
        ordered_in = self._working.pop(number)
        try:
            delivery = crew.receive(number)
        except WorkerDied:
            self._deaths[number] += 1
            if self._deaths[number] >= MOST_DEATHS_IN_A_ROW:
                raise KitError(
                    f"Worker {number} keeps dying, perhaps for lack of memory. Use fewer --workers."
                ) from None
            notify(f"Worker {number} died. Starting another.")
            self._tally.counts["workers/restarts"] += 1
            self._hire(crew, number)
            return None
        self._deaths[number] = 0
        if self._policy.on_policy_batch and ordered_in < self._round:
            self._tally.counts["workers/dropped_transitions"] += len(delivery.transitions.slot)
            return None
        return delivery

    def take_tally(self) -> Tally:
        tally, self._tally = self._tally, self._new_tally()
        return tally

    def state(self) -> dict[str, Any]:
        """The episodes under way are not kept. A resumed run draws new ones."""
        return {"hired": self._hired}

    def restore(self, state: dict[str, Any]) -> None:
        self._hired = state["hired"]

    def close(self) -> None:
        if self.crew:
            self.crew.close()


def _on_cpu(weights: dict[str, Any]) -> dict[str, Any]:
    return {name: value.cpu() if hasattr(value, "cpu") else value for name, value in weights.items()}
