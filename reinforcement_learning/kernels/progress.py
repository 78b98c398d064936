"""What happens while numba compiles: the user is told, and the garbage collector rests."""

import gc
import multiprocessing
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numba.core import event

from reinforcement_learning.common.processes import is_watched
from reinforcement_learning.errors import logger


class _Listener(event.Listener):
    def __init__(self) -> None:
        self.bar_stack: ExitStack | None = None  # While a bar is wanted.
        self.bar: Any = None
        self._depth, self._has_told, self._was_collecting = 0, False, False

    def on_start(self, started: event.Event) -> None:
        if self._depth == 0:  # Collecting would take a tenth of the time.
            self._was_collecting = gc.isenabled()
            gc.disable()
        self._depth += 1
        compiled = started.data["dispatcher"]
        ours = compiled.py_func.__module__.startswith("reinforcement_learning.")
        # The loops around users' kernels are ours too, but are quick to compile and never cached.
        is_slow = ours and compiled.stats.cache_path
        if is_slow and not self._has_told and multiprocessing.parent_process() is None:
            self._has_told = True
            logger.info("Compiling kernels. This takes about half a minute, and is cached for later runs.")
        if self._has_told and self.bar_stack and not self.bar:
            self.bar = self.bar_stack.enter_context(_new_bar())

    def on_end(self, ended: event.Event) -> None:
        self._depth -= 1
        if self._depth == 0 and self._was_collecting:
            gc.enable()
        if self.bar:
            self.bar.advance(self.bar.task_ids[0])


listener = _Listener()


@contextmanager
def bar_while_compiling() -> Iterator[None]:
    """It appears only if something in here has to compile."""
    with ExitStack() as stack:
        listener.bar_stack = stack if is_watched() else None
        try:
            yield
        finally:
            listener.bar_stack = listener.bar = None


def _new_bar() -> Any:
    """It has no total, as numba finds the functions that it needs only on the way."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "Compiling", BarColumn(), "{task.completed} functions", TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    bar.add_task("", total=None)
    return bar
