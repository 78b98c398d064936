"""Spreading episodes over threads. Each one's work is its own, so results do not depend on their number."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

from reinforcement_learning.common.processes import core_count

Result = TypeVar("Result")
LEAST_TRAINS = 1024  # For each thread. On fewer, waking it takes as long as it saves.


def useful_threads(trains: float) -> int:
    return max(min(core_count(), round(trains / LEAST_TRAINS)), 1)


def _shares(size: int, most: int) -> list[range]:
    count = min(size, most)
    return [range(*ends) for ends in pairwise(size * index // count for index in range(count + 1))]


class Threads:
    """They sleep between steps and do not spin, so they take nothing from other programs."""

    def __init__(self, size: int, threads: int, shares: int | None = None) -> None:
        """By default there is a share for each thread."""
        self.shares, self.count = _shares(size, shares or threads), min(size, threads)
        self._pool = ThreadPoolExecutor(max(self.count - 1, 1))  # It starts them only when given work.

    def __reduce__(self) -> tuple:
        return Threads, (self.shares[-1].stop, self.count, len(self.shares))

    def map(self, work: Callable[[range], Result]) -> list[Result]:
        """The calling thread takes the first share, and then any that no other thread has begun."""
        if self.count == 1:
            return list(map(work, self.shares))
        others = {share: self._pool.submit(work, share) for share in self.shares[1:]}
        results = {self.shares[0]: work(self.shares[0])}
        results |= {share: work(share) for share, other in others.items() if other.cancel()}
        return [results[share] if share in results else others[share].result() for share in self.shares]

    def begin(self, job: Callable[[], None]) -> Callable[[], None]:
        """If there is a second thread, it does this job in place of shares. Call the result to finish it."""
        return self._pool.submit(job).result if self.count > 1 else job
