"""Collection by several workers, behind the same methods as one `Collector`."""

import pickle
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Transitions, concatenate
from reinforcement_learning.common.stopwatch import Stopwatch
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.formats.checkpoint import weights_of
from reinforcement_learning.policies.abilities import works_in_batches
from reinforcement_learning.policy import Policy
from reinforcement_learning.training.metrics import Stats
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.workers.process_worker import ProcessWorker
from reinforcement_learning.training.workers.ray_worker import RayWorker, start_ray
from reinforcement_learning.training.workers.worker import (
    RemoteWorker,
    Request,
    Result,
    WorkerDied,
    WorkerSpec,
)

OFF_POLICY_REQUEST_SIZE = 2048
SLOTS_PER_WORKER = 2**32
MOST_DEATHS_IN_A_ROW = 3


class ParallelCollector:
    """Workers get their next request before the learner learns from the last, so that both work at once."""

    def __init__(self, spec: WorkerSpec, policy: Policy) -> None:
        config = spec.config
        if not works_in_batches(type(policy)):
            raise KitError(
                "--workers needs a policy with act_batch and step_batch. Add those, or drop the flag."
            )
        if not policy.works_on_workers:
            raise KitError(f"{config.policy} must act and learn in one process. Leave out --workers.")
        if config.stragglers and not policy.on_policy_batch:
            raise KitError(
                f"--stragglers is for on-policy learners, and {config.policy} never waits. Drop the flag."
            )
        self._spec, self._policy, self._count = spec, policy, config.workers
        self._needed = config.workers - config.stragglers if policy.on_policy_batch else 1
        self._request_size = ceil(policy.on_policy_batch / self._needed) or OFF_POLICY_REQUEST_SIZE
        self._update = self._started = 0
        self.workers: dict[int, RemoteWorker] = {}
        self._threads = ThreadPoolExecutor(self._count)  # One waits for each, so none holds up another.
        self._working: dict[int, tuple[int, Future[Result]]] = {}  # By worker, with the update it began in.
        self._deaths = [0] * self._count
        self._stats, self._stopwatch = self._new_stats(), Stopwatch()
        self._cut_slots: dict[int, set[int]] = {}  # By worker: the slots whose latest transition was dropped.
        self._ray: Any = None

    def _new_stats(self) -> Stats:
        stats = Stats(np.zeros(self._spec.layout.actions, np.int64))
        stats.counts.update({"workers/dropped_transitions": 0, "workers/restarts": 0})
        return stats

    def collect(
        self,
        totals: Totals,
        conditions: Conditions,
        deliver: Callable[[Transitions], None],
        must_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self._stopwatch.restart()
        fresh: dict[int, Result] = {}
        while len(fresh) < self._needed:
            if must_stop():  # What has arrived is dropped.
                return
            self._request_from_idle(conditions, resting=fresh)
            wait([reply for _, reply in self._working.values()], 1.0, FIRST_COMPLETED)
            for number, (_, reply) in list(self._working.items()):
                if reply.done() and (result := self._receive(number)):
                    fresh[number] = result
        self._update += 1
        self._request_from_idle(conditions)
        self._stopwatch.lap("wait")

        batches = []
        for number, result in fresh.items():
            totals.add(result.totals)
            self._stats.absorb(result.stats)
            batches.append(
                result.transitions._replace(slot=result.transitions.slot + number * SLOTS_PER_WORKER)
            )
        deliver(concatenate(batches))
        self._stopwatch.lap("learn")

    def _request_from_idle(self, conditions: Conditions, resting: Collection[int] = ()) -> None:
        idle = [
            number for number in range(self._count) if number not in self._working and number not in resting
        ]
        weights = pickle.dumps(_on_cpu(weights_of(self._policy))) if idle else b""
        for number in idle:
            if number not in self.workers:
                self.workers[number] = self._new_worker(number)
            request = Request(self._request_size, conditions, weights)
            self._working[number] = self._update, self._threads.submit(self.workers[number].serve, request)

    def _new_worker(self, number: int) -> RemoteWorker:
        self._started += 1
        config, devices = self._spec.config, self._spec.config.worker_devices()
        share = config.replace(
            concurrent_trains=ceil(config.concurrent_trains / self._needed), worker_device=devices[number]
        )
        spec = replace(self._spec, config=share, seed=(*self._spec.seed, self._started))
        if config.ray is None:
            return ProcessWorker(spec)
        self._ray = self._ray or start_ray(config.ray)
        return RayWorker(self._ray, spec, devices)

    def _receive(self, number: int) -> Result | None:
        requested_in, reply = self._working.pop(number)
        try:
            result = reply.result()
        except WorkerDied:
            self._deaths[number] += 1
            if self._deaths[number] >= MOST_DEATHS_IN_A_ROW:
                raise KitError(
                    f"Worker {number} keeps dying, perhaps for lack of memory. Use fewer --workers."
                ) from None
            logger.warning(f"Worker {number} died. Starting another.")
            self._stats.counts["workers/restarts"] += 1
            self.workers.pop(number).close()
            return None
        self._deaths[number] = 0
        if self._policy.on_policy_batch and requested_in < self._update:
            self._stats.counts["workers/dropped_transitions"] += len(result.transitions.slot)
            self._cut_slots.setdefault(number, set()).update(result.transitions.slot.tolist())
            return None
        mark_cuts(result.transitions, self._cut_slots.get(number, set()))
        return result

    def take_stats(self) -> Stats:
        stats, self._stats = self._stats, self._new_stats()
        stats.add_seconds(self._stopwatch.take())
        return stats

    def state(self) -> dict[str, Any]:
        """The episodes under way are not kept. A resumed run draws new ones."""
        return {"workers_started": self._started}

    def restore(self, state: dict[str, Any]) -> None:
        self._started = state["workers_started"]

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()
        self._threads.shutdown()
        if self._ray:
            self._ray.shutdown()


def mark_cuts(transitions: Transitions, cut_slots: set[int]) -> None:
    """The first transition of each of these slots continues nothing. Takes those slots out of the set."""
    assert transitions.continues is not None
    if cut_slots:
        slots, first_rows = np.unique(transitions.slot, return_index=True)
        transitions.continues[first_rows[np.isin(slots, list(cut_slots))]] = False
        cut_slots.difference_update(slots.tolist())


def _on_cpu(weights: dict[str, Any]) -> dict[str, Any]:
    return {name: value.cpu() if hasattr(value, "cpu") else value for name, value in weights.items()}
