"""Independent jobs across the cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any, Self, TypeVar

from reinforcement_learning.errors import KitError
from reinforcement_learning.user_code import has_namesake

Result = TypeVar("Result")
_SPAWN = multiprocessing.get_context("spawn")
_DIED = KitError("A worker process died, perhaps for lack of memory. Use fewer processes.")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def main_hidden() -> Iterator[None]:
    """A child that is started in here does not import the user's script, which could run it again."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    # Nor would it find the kit, behind a package of the user's that has the same name.
    path, sys.path = sys.path, [folder for folder in sys.path if not has_namesake(Path(folder))]
    try:
        yield
    finally:
        sys.modules["__main__"], sys.path = main, path


class Helpers:
    """Child processes that share jobs with this one, so a few short jobs never wait for them to start."""

    def __init__(self, processes: int | None = None, most_jobs: int | None = None) -> None:
        """`processes` counts this one too. By default there is one for each core."""
        count = min(processes or core_count(), sys.maxsize if most_jobs is None else most_jobs) - 1
        others = set(multiprocessing.active_children())
        self._children = [ProcessPoolExecutor(1, _SPAWN, serve_parent) for _ in range(count)]
        with main_hidden():
            self._last_tasks: list[Future] = [child.submit(os.getpid) for child in self._children]
        self._processes = set(multiprocessing.active_children()) - others

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()  # Or it would first finish its job.
        for child in self._children:
            child.shutdown(cancel_futures=True)

    def prepare(self, function: Callable[..., object], *arguments: Any) -> None:
        """Every helper runs this before it takes another job. A fault in it shows in that job."""
        self._last_tasks = [
            child.submit(_discarding_result, function, *arguments) for child in self._children
        ]

    def in_background(self, function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """Give one job to a helper. Returns what fetches its result, or runs it if there is no helper."""
        if not self._children:
            return partial(function, *arguments)
        self._last_tasks[0] = self._children[0].submit(function, *arguments)
        return partial(_result_of, self._last_tasks[0])

    def share(
        self, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], doing: str | None = None
    ) -> Iterator[tuple[int, Result]]:
        """Yields each job's index and result. The helpers begin at once, and this process when it iterates.

        With `doing`, a terminal shows a progress bar.
        """
        waiting = deque(enumerate(jobs))
        finished: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()

        def feed(child: ProcessPoolExecutor, last_task: Future) -> None:
            try:
                wait([last_task])
                while job := _take(waiting):
                    finished.put((job[0], _result_of(child.submit(function, *job[1]))))
            except BaseException as error:
                finished.put(_DIED if isinstance(error, BrokenProcessPool) else error)

        def results() -> Iterator[tuple[int, Result]]:
            for _ in jobs:
                if finished.empty() and (job := _take(waiting)):
                    yield job[0], function(*job[1])
                elif isinstance(result := finished.get(), BaseException):
                    raise result
                else:
                    yield result

        for pair in zip(self._children, self._last_tasks, strict=True):
            threading.Thread(target=feed, args=pair, daemon=True).start()
        if not (doing and jobs and sys.stderr.isatty()):
            return results()
        from rich.console import Console  # A bundle has no rich, and shows no progress.
        from rich.progress import track

        return iter(track(results(), doing, len(jobs), console=Console(stderr=True), transient=True))


def run_jobs(
    function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], processes: int | None = None
) -> Iterator[tuple[int, Result]]:
    """Yields each job's index and result, as they finish."""
    with Helpers(processes, len(jobs)) as helpers:
        yield from helpers.share(function, jobs)


def _take(waiting: deque) -> Any:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _discarding_result(function: Callable[..., object], *arguments: Any) -> None:
    function(*arguments)


def _result_of(future: "Future[Result]") -> Result:
    try:
        return future.result()
    except BrokenProcessPool:
        raise _DIED from None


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
