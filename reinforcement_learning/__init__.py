"""Train, plan, evaluate and submit for the Flatland railway competitions."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `--help` is quick and the planner never loads torch.
_MODULE_OF = {
    "Policy": "policy",
    "Decisions": "common.batches",
    "Transitions": "common.batches",
    "DDDQNPolicy": "learners.dddqn",
    "PPOAgent": "learners.ppo",
    "PPGAgent": "learners.ppg",
    "DMCPolicy": "learners.dmc",
    "BCPolicy": "learners.bc",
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
    "explain": "api.explaining",
    "replay": "api.replaying",
    "inspect": "api.inspecting",
    "generate": "api.generating",
    "bundle": "api.bundling",
    "export": "api.exporting",
    "load_policy": "api.evaluating",
    "evaluate": "api.evaluating",
    "train": "api.training",
    "Planner": "policies.planner",
    "kernel": "kernels.freezing",
}
_NEEDS = {"gym_env": "gymnasium", "parallel_env": "pettingzoo"}
__all__ = [name for name in _MODULE_OF if name not in (*_NEEDS, "inspect")]  # That would hide Python's own.


def __dir__() -> list[str]:
    """Without those whose extra is missing, as `help` fetches every name."""
    missing = [name for name, library in _NEEDS.items() if not find_spec(library)]
    return [name for name in (*_MODULE_OF, "__version__") if name not in missing]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
