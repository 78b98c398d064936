"""Train, plan, evaluate and submit for the Flatland railway competitions."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `--help` is quick and the planner never loads torch.
_MODULE_OF = {
    "Policy": "policy",
    "Decisions": "batches",
    "Transitions": "batches",
    "DDDQNPolicy": "learners.dddqn",
    "PPOAgent": "learners.ppo",
    "DuelingQNetwork": "learners.networks",
    "ReplayBuffer": "learners.buffers.replay_buffer",
    "RouteObservation": "observations.builder",
    "TreeObservation": "observations.builder",
    "KitError": "errors",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
