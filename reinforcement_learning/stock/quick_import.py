"""Importing flatland-rl without matplotlib, which would be a third of every command's start."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def import_flatland() -> None:
    """It imports pyplot for one debugging plot. It gets a stand-in, which imports the real one when used."""
    if "matplotlib" in sys.modules:
        return
    package: Any = ModuleType("matplotlib")
    package.pyplot = ModuleType("matplotlib.pyplot")
    package.pyplot.__getattr__ = lambda name: getattr(import_module("matplotlib.pyplot"), name)
    sys.modules.update({"matplotlib": package, "matplotlib.pyplot": package.pyplot})
    try:
        import_module("flatland.envs.rail_env_shortest_paths")
    finally:
        del sys.modules["matplotlib"], sys.modules["matplotlib.pyplot"]
