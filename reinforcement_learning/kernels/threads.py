"""Spreading lanes over threads. Each lane's work is its own, so results do not depend on their number."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

Result = TypeVar("Result")


def split_lanes(lanes: int, threads: int) -> list[range]:
    count = min(lanes, threads)
    return [range(*ends) for ends in pairwise(lanes * index // count for index in range(count + 1))]


class Threads:
    """They sleep between steps and do not spin, so they take nothing from other programs."""

    def __init__(self, lanes: int, threads: int) -> None:
        self.shares = split_lanes(lanes, threads)
        self._pool = ThreadPoolExecutor(len(self.shares))  # It starts a thread only when given work.

    def __reduce__(self) -> tuple:
        return Threads, (self.shares[-1].stop, len(self.shares))

    def map(self, work: Callable[[range], Result]) -> list[Result]:
        """The calling thread takes the first share."""
        others = [self._pool.submit(work, share) for share in self.shares[1:]]
        return [work(self.shares[0]), *(other.result() for other in others)]
