"""Ending work early: by Ctrl-C, by SIGTERM, or at a time limit."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn, Self

from reinforcement_learning.errors import KitError

GRACE_SECONDS = 2


class Interrupted(KeyboardInterrupt):
    """By either signal. `status` is the exit status that a shell expects then."""

    def __init__(self, number: int, message: str = "") -> None:
        super().__init__(message)
        self.status = 128 + number


class OutOfTime(BaseException):
    """No `Exception`, so that a policy's own handlers let it pass."""


@contextmanager
def handling(number: int, handler: Callable[[int, Any], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # Only that one gets signals.
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def interrupt(number: int, _: Any) -> NoReturn:
    raise Interrupted(number)


@contextmanager
def lost_interrupts_repeated() -> Iterator[None]:
    """Python prints and drops an exception in a callback from C, and numba's compiler makes many of those."""

    def repeat(lost: Any) -> None:
        if isinstance(lost.exc_value, KeyboardInterrupt):
            number = getattr(lost.exc_value, "status", 128 + signal.SIGINT) - 128
            threading.Timer(0.05, signal.raise_signal, [number]).start()
        else:
            previous(lost)

    previous, sys.unraisablehook = sys.unraisablehook, repeat
    try:
        yield
    finally:
        sys.unraisablehook = previous


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> NoReturn:
        raise OutOfTime

    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        raise KitError("--episode-seconds works only in the main thread, and not on Windows. Leave it out.")
    with handling(signal.SIGALRM, ring):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


class HeldInterrupts(ExitStack):
    """Notes the first signal's number in `received`, so that a run can save. A second one acts at once."""

    received = 0

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self.enter_context(handling(number, self._note))
        return self

    def _note(self, number: int, frame: Any) -> None:
        if self.received:
            interrupt(number, frame)
        self.received, self._deadline = number, time.monotonic() + GRACE_SECONDS

    def is_overdue(self) -> bool:
        """Long work asks this. Short work is finished after a signal, so that a resume is exact."""
        return bool(self.received) and time.monotonic() > self._deadline
