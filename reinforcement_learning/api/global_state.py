"""Keeping a call and the program that makes it from disturbing each other."""

import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from reinforcement_learning.common.interrupts import endless_kernels_ended

_TURN = threading.RLock()


@contextmanager
def callers_state_kept() -> Iterator[Callable[..., Any]]:
    """Training and playing seed the global generators, and set torch's threads. So calls take turns.

    It gives a function that calls one of the caller's with the caller's own state.
    """
    with _TURN, endless_kernels_ended():
        callers = _state()

        def call_back(function: Callable[..., Any], *arguments: Any) -> Any:
            nonlocal callers
            ours = _state()
            _restore(callers)
            try:
                return function(*arguments)
            finally:
                callers = _state()
                _restore(ours)

        try:
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(1)
            yield call_back
        finally:
            _restore(callers)


def _state() -> tuple:
    torch = sys.modules.get("torch")
    of_torch = torch and (torch.get_rng_state(), torch.get_num_threads())
    return random.getstate(), np.random.get_state(), of_torch


def _restore(state: tuple) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
    if state[2]:
        sys.modules["torch"].set_rng_state(state[2][0])
        sys.modules["torch"].set_num_threads(state[2][1])
