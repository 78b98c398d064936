"""Earlier names of the learners' modules.

A pickle names the module of each class, and users' `save` methods pickle the kit's networks and buffers.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_LEARNERS = ("dddqn", "dmc", "hyperparameters", "moving_average", "networks", "ppg", "ppo")
_BUFFERS = ("hidden_states", "priorities", "replay_buffer", "rollout")
_MOVED_TO = {
    f"reinforcement_learning.policies.{name}": f"reinforcement_learning.{package}.{name}"
    for package, names in (("learners", _LEARNERS), ("learners.buffers", _BUFFERS))
    for name in names
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED_TO else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_MOVED_TO[module.__name__])
