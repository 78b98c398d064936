"""Ending work early: by Ctrl-C, by SIGTERM, or at a time limit."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn, Self

from reinforcement_learning.errors import KitError

GRACE_SECONDS = 2
_kernel_calls: dict[object, str] = {}  # Those that are running, with their kernels' names.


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
def running_kernel(name: str) -> Iterator[None]:
    _kernel_calls[call := object()] = name
    try:
        yield
    finally:
        del _kernel_calls[call]


@contextmanager
def endless_kernels_ended() -> Iterator[None]:
    """By the second signal. Python's handlers cannot run while a user's kernel does, so a thread listens."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listening, ringing = socket.socketpair()
    ringing.setblocking(False)
    previous = signal.set_wakeup_fd(ringing.fileno())
    threading.Thread(target=_end_endless_kernel, args=(listening, previous), daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        ringing.close()


def _end_endless_kernel(listening: socket.socket, previous: int) -> None:
    count = 0
    with listening:
        while number := listening.recv(1):
            with suppress(OSError):  # An event loop may have listened before.
                os.write(previous, number)
            count += number[0] in (signal.SIGINT, signal.SIGTERM)
            if count > 1 and (calls := dict(_kernel_calls)):
                time.sleep(GRACE_SECONDS)
                for name in (name for call, name in calls.items() if call in _kernel_calls):
                    print(
                        f"{name} does not return. Look for a loop in it that never ends.",
                        file=sys.stderr,
                        flush=True,
                    )
                    os._exit(128 + number[0])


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
