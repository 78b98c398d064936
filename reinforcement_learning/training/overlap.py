"""Collecting and learning at the same time, in one process."""

import time
from collections.abc import Callable
from math import ceil
from typing import Any

from reinforcement_learning.common.batches import Transitions
from reinforcement_learning.learners.buffers.rollout import Rollout
from reinforcement_learning.learners.learner import Learner
from reinforcement_learning.training.collector import Collector
from reinforcement_learning.training.metrics import Stats
from reinforcement_learning.training.schedules import Conditions, Totals

LEAST_TRAINS = 2048  # Side by side. With fewer, a step is mostly Python, which runs one thread at a time.
CHUNKS_PER_ROLLOUT = 2  # An update takes about as long as collecting one of them.
OFF_POLICY_CHUNK, LARGEST_CHUNK = 2048, 16_384  # In transitions.
MOST_STEPS = 512  # Of a chunk, as it may be that nobody is asked.


class OverlappingCollector:
    """A copy of the learner collects a chunk, while the learner learns from the chunk before.

    The copy gets new weights only between chunks. So results do not depend on which of the two is faster,
    nor on whether they take turns on one core.
    """

    def __init__(self, collector: Collector, actor: Learner, learner: Any) -> None:
        """`actor` is the collector's policy."""
        self._collector, self._actor, self._learner = collector, actor, learner
        self.has_bursts = collector.allow_bursts()
        size = ceil(learner.on_policy_batch / CHUNKS_PER_ROLLOUT) or OFF_POLICY_CHUNK
        self._chunk, self._chunk_size = Rollout(), min(size, LARGEST_CHUNK)
        self._learning_seconds = 0.0

    def collect(
        self,
        totals: Totals,
        conditions: Conditions,
        deliver: Callable[[Transitions], None],
        must_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        env, before, self._chunk = self._collector.env, self._chunk, Rollout()
        self._actor.network.load_state_dict(self._learner.network.state_dict())
        self._actor.set_progress(conditions.progress)

        def learn() -> None:
            began = time.perf_counter()
            if before.fresh:
                deliver(before.drain())
            self._learning_seconds += time.perf_counter() - began

        finish_learning = env.threads.begin(learn)
        for _ in range(MOST_STEPS):
            if (wanted := self._chunk_size - self._chunk.fresh) > 0:
                self._collector.collect_towards(wanted, totals, conditions, self._chunk.add)
        finish_learning()

    def take_stats(self) -> Stats:
        stats = self._collector.take_stats()
        stats.add_seconds({"learn": self._learning_seconds})
        self._learning_seconds = 0.0
        return stats

    def state(self) -> dict[str, Any]:
        return self._collector.state() | {"actor": self._actor.training_state(), "chunk": self._chunk.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self._collector.restore(state)
        self._actor.load_training_state(state["actor"])
        self._chunk.restore(state["chunk"])

    def close(self) -> None:
        """There are no processes to end."""
