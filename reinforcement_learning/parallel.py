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
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from reinforcement_learning.errors import KitError

Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    processes: int | None = None,
    doing: str | None = None,
    prepare: Callable[[], Any] | None = None,
) -> Iterator[tuple[int, Result]]:
    """Yields each job's index and result, as they finish.

    With `doing`, a terminal shows a progress bar. Other processes run `prepare` before they take a job.
    """
    finished = _run_jobs(function, jobs, processes, prepare)
    if not (doing and sys.stderr.isatty()):
        return finished
    from rich.console import Console  # A bundle has no rich, and shows no progress.
    from rich.progress import track

    return iter(track(finished, doing, len(jobs), console=Console(stderr=True), transient=True))


def _run_jobs(
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    processes: int | None,
    prepare: Callable[[], Any] | None,
) -> Iterator[tuple[int, Result]]:
    """This process works too, so that a few short jobs never wait for others to start."""
    waiting = deque(enumerate(jobs))
    finished: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()
    helpers = max(min(processes or core_count(), len(jobs)) - 1, 0)
    with _helping(function, waiting, finished, helpers, prepare or partial(id, function)):
        for _ in jobs:
            if finished.empty() and (job := _take(waiting)):
                yield job[0], function(*job[1])
            elif isinstance(result := finished.get(), BaseException):
                raise result
            else:
                yield result


def _take(waiting: deque) -> Any:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@contextmanager
def _helping(
    function: Callable[..., Any],
    waiting: deque,
    finished: SimpleQueue,
    count: int,
    prepare: Callable[[], Any],
) -> Iterator[None]:
    """Child processes take jobs from `waiting`, each as soon as it has run `prepare`."""

    def feed(child: ProcessPoolExecutor, prepared: Future) -> None:
        try:
            prepared.result()
            while job := _take(waiting):
                finished.put((job[0], child.submit(function, *job[1]).result()))
        except BrokenProcessPool:
            finished.put(KitError("A worker process died, perhaps for lack of memory. Use fewer processes."))
        except BaseException as error:
            finished.put(error)

    others = set(multiprocessing.active_children())
    children = [
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), serve_parent) for _ in range(count)
    ]
    try:
        for child in children:
            threading.Thread(target=feed, args=(child, child.submit(prepare)), daemon=True).start()
        yield
    finally:
        waiting.clear()
        for process in set(multiprocessing.active_children()) - others:
            process.kill()  # Or it would first finish its job.
        for child in children:
            child.shutdown()


def serve_parent() -> None:
    """Set up a child process: one thread, Ctrl-C left to the parent, and no life after the parent's."""
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
