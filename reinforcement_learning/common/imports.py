"""Importing large libraries quickly."""

import gc
import sys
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
