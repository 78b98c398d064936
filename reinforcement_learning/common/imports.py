"""Importing large libraries quickly, and changing one of their attributes for a while."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


def import_quickly(name: str) -> Any:
    """An import leaves no garbage, and searching for it would take a fifth of the time."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.enable()


@contextmanager
def replaced(owner: Any, name: str, value: Any, may_be_new: bool = False) -> Iterator[None]:
    """An attribute that another version lacks is an error, as setting it would pass unnoticed."""
    if not may_be_new:
        getattr(owner, name)
    own = dict(vars(owner))
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, own[name]) if name in own else delattr(owner, name)
