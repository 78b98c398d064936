"""Train, plan, evaluate and submit for the Flatland railway competitions."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `--help` is quick and the planner never loads torch.
_MODULE_OF = {
    "Policy": "policy",
    "Decisions": "common.batches",
    "Transitions": "common.batches",
    "DDDQNPolicy": "learners.dddqn",
    "PPOAgent": "learners.ppo",
    "DuelingQNetwork": "learners.networks",
    "ReplayBuffer": "learners.buffers.replay_buffer",
    "RouteObservation": "observations.builder",
    "TreeObservation": "observations.builder",
    "KitError": "errors",
    "VectorEnv": "api.vector_env",
    "parallel_env": "api.pettingzoo_env",
    "load_policy": "api.evaluating",
    "evaluate": "api.evaluating",
    "train": "api.training",
    "Planner": "policies.planner",
    "kernel": "kernels.user_kernels",
}
__all__ = [name for name in _MODULE_OF if name != "parallel_env"]  # That one needs an extra.


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
