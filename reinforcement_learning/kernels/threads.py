"""Spreading episodes over threads. Each one's work is its own, so results do not depend on their number."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

Result = TypeVar("Result")


def _shares(size: int, threads: int) -> list[range]:
    count = min(size, threads)
    return [range(*ends) for ends in pairwise(size * index // count for index in range(count + 1))]


class Threads:
    """They sleep between steps and do not spin, so they take nothing from other programs."""

    def __init__(self, size: int, threads: int) -> None:
        self.shares = _shares(size, threads)
        self._pool = ThreadPoolExecutor(len(self.shares))  # It starts a thread only when given work.

    def __reduce__(self) -> tuple:
        return Threads, (self.shares[-1].stop, len(self.shares))

    def map(self, work: Callable[[range], Result]) -> list[Result]:
        """The calling thread takes the first share."""
        others = [self._pool.submit(work, share) for share in self.shares[1:]]
        return [work(self.shares[0]), *(other.result() for other in others)]
