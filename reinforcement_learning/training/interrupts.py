"""Ctrl-C and SIGTERM, held back until a run's state is whole."""

import signal
import threading
from typing import Any, Self


class Interrupts:
    """Notes the first signal in `received`. A second one has its usual effect at once."""

    received = False

    def __enter__(self) -> Self:
        # Only the main thread gets signals.
        numbers = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        self._previous: dict[int, Any] = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: Any) -> None:
        self.received = True
        signal.signal(number, self._previous[number])
