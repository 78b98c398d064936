"""Keeping a call from disturbing the program that makes it."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def callers_state_kept() -> Iterator[None]:
    """Training and playing seed the global generators, and set torch's threads."""
    torch = sys.modules.get("torch")
    states = (
        random.getstate(),
        np.random.get_state(),
        torch and (torch.get_rng_state(), torch.get_num_threads()),
    )
    try:
        if torch:
            torch.set_num_threads(1)
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch and states[2]:
            torch.set_rng_state(states[2][0])
            torch.set_num_threads(states[2][1])
