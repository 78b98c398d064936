"""Independent jobs across the cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any, Self, TypeVar, cast

from reinforcement_learning.common.user_code import has_namesake
from reinforcement_learning.errors import KitError

Result = TypeVar("Result")
SPAWN = multiprocessing.get_context("spawn")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_watched() -> bool:
    """Whether there is a terminal or a notebook to show progress in."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def serve_parent() -> None:
    """Set up a child process: one thread, signals left to the parent, and no life after the parent's."""
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    for number in (signal.SIGINT, signal.SIGTERM):  # Terminals and schedulers send them to the whole group.
        signal.signal(number, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def starting_children(need_script: bool = False) -> Iterator[None]:
    """They do not import the user's script, which could run it again, nor a package with the kit's name."""
    main, places = sys.modules["__main__"], sys.path.copy()
    sys.modules["__main__"] = main if need_script else ModuleType("__main__")
    sys.path.sort(key=lambda place: has_namesake(Path(place)))
    try:
        yield
    finally:
        sys.modules["__main__"], sys.path[:] = main, places


class Helpers:
    """A `ProcessPoolExecutor` whose jobs this process shares in, which no library's pool offers.

    A child takes seconds to import torch and numba. A few short jobs are done here before it is ready.
    """

    def __init__(self, processes: int | None = None, most_jobs: int = sys.maxsize) -> None:
        """`processes` counts this one too. By default there is one for each core."""
        count, others = min(processes or core_count(), most_jobs) - 1, multiprocessing.active_children()
        self._pool = cast(Any, ProcessPoolExecutor(count, SPAWN, serve_parent) if count > 0 else None)
        with starting_children():
            self._ready: list[Future] = [self._pool.submit(os.getpid) for _ in range(count)]
        self._children = set(multiprocessing.active_children()).difference(others)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.kill()  # Or it would first finish its job.
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def prepare(self, function: Callable[..., Result], *arguments: Any) -> "list[Future[Result]]":
        """Run this once for each helper, before it is given jobs."""
        with _deaths_explained():
            self._ready = [self._pool.submit(function, *arguments) for _ in self._ready]
        return self._ready

    def share(
        self, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], doing: str | None = None
    ) -> Iterator[tuple[int, Result]]:
        """Yields each job's index and result. The helpers begin at once, and this process when it iterates.

        With `doing`, a terminal or a notebook shows a progress bar.
        """
        waiting = deque(range(len(jobs)))
        finished: SimpleQueue[tuple[int, Future]] = SimpleQueue()

        def next_job() -> int | None:
            with suppress(IndexError):
                return waiting.popleft()
            return None

        def feed_helper(done: Future) -> None:
            is_alive = not (done.cancelled() or isinstance(done.exception(), BrokenProcessPool))
            if is_alive and (index := next_job()) is not None:
                try:
                    future = self._pool.submit(function, *jobs[index])
                except RuntimeError as error:  # The pool has ended meanwhile.
                    (future := Future()).set_exception(BrokenProcessPool(error))
                future.add_done_callback(lambda _: finished.put((index, future)))
                future.add_done_callback(feed_helper)

        def results() -> Iterator[tuple[int, Result]]:
            for _ in jobs:
                if finished.empty() and (index := next_job()) is not None:
                    yield index, function(*jobs[index])
                else:
                    index, future = finished.get()
                    yield index, result_of(future)

        for ready in self._ready:
            ready.add_done_callback(feed_helper)
        if not (doing and jobs and is_watched()):
            return results()
        from rich.console import Console  # A bundle has no rich, and shows no progress.
        from rich.progress import track

        return iter(track(results(), doing, len(jobs), console=Console(stderr=True), transient=True))


def result_of(future: "Future[Result]") -> Result:
    with _deaths_explained():
        return future.result()


@contextmanager
def _deaths_explained() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise KitError("A worker process died, perhaps for lack of memory. Use fewer processes.") from None
