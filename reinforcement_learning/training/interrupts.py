"""Ctrl-C and SIGTERM, held back until a run's state is whole."""

import signal
from typing import Any, Self


class Interrupts:
    """Notes the first signal in `received`. A second one has its usual effect at once."""

    received = False

    def __enter__(self) -> Self:
        self._previous: dict[int, Any] = {
            number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: Any) -> None:
        self.received = True
        signal.signal(number, self._previous[number])
