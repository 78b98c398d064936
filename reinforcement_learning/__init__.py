"""Train, plan, evaluate and submit for the Flatland railway competitions."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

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
    "gym_env": "api.gymnasium_env",
    "start_ray": "training.workers.ray_worker",
    "compare": "api.comparing",
    "replay": "api.replaying",
    "inspect": "api.inspecting",
    "generate": "api.generating",
    "bundle": "api.bundling",
    "export": "api.exporting",
    "load_policy": "api.evaluating",
    "evaluate": "api.evaluating",
    "train": "api.training",
    "Planner": "policies.planner",
    "kernel": "kernels.user_kernels",
}
# Two need an extra, and one would hide a module of Python's.
__all__ = [name for name in _MODULE_OF if name not in ("parallel_env", "gym_env", "inspect")]


def __dir__() -> list[str]:
    return [*_MODULE_OF, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
