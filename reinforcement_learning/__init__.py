"""Train, plan, evaluate and submit for the Flatland railway competitions."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `--help` is quick and the planner never loads torch.
_MODULE_OF = {
    "Policy": "policy",
    "Decisions": "policy",
    "Transitions": "policy",
    "DDDQNPolicy": "policies.dddqn",
    "PPOAgent": "policies.ppo",
    "DuelingQNetwork": "policies.networks",
    "ReplayBuffer": "policies.replay_buffer",
    "RouteObservation": "observations.route",
    "TreeObservation": "observations.tree",
    "KitError": "errors",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
