"""Making a policy that can learn, from the name of an algorithm or of a user's class."""

import inspect
from typing import Any

from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.learners.dddqn_config import DDDQNConfig
from reinforcement_learning.learners.hyperparameters import Hyperparameters
from reinforcement_learning.learners.registry import ALGORITHMS, learner_class
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.per_train import PerTrainAdapter
from reinforcement_learning.policies.stock_entry import is_stock_entry
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.env_files import MOST_TRAINS
from reinforcement_learning.user_code import import_class


def policy_class(name: str) -> Any:
    if name in ALGORITHMS:
        return learner_class(name)
    if is_stock_entry(name):
        raise KitError(f"{name} has flatland-rl's interface, which cannot learn. Subclass the kit's Policy.")
    if ":" in name:
        return import_class(name, Policy)
    raise KitError(
        f"Unknown policy {name!r}.{suggestion(name, ALGORITHMS)} "
        f"Choose {', '.join(ALGORITHMS)}, or module:Class."
    )


def config_type(name: str) -> type[Hyperparameters]:
    """A class that has no settings of its own, but asks for `in_parameters`, gets the starter kit's."""
    kind = policy_class(name)
    if hasattr(kind, "config_type"):
        return kind.config_type
    return DDDQNConfig if "in_parameters" in inspect.signature(kind).parameters else Hyperparameters


def construct(name: str, builder: Builder, config: Hyperparameters, evaluation_mode: bool) -> Policy:
    if name in ALGORITHMS:
        return learner_class(name).for_builder(builder, config, evaluation_mode)
    offered = {
        "state_size": builder.size,
        "action_size": builder.action_count,
        "in_parameters": config,
        "evaluation_mode": evaluation_mode,
        "num_agents": MOST_TRAINS,
        "departure_feature": builder.observation.departure_feature,
        "parts": builder.parts,
    }
    policy = PerTrainAdapter.construct(policy_class(name), offered)
    if (
        len(builder.parts) > 1
        and hasattr(policy, "algorithm")
        and getattr(policy, "parts", builder.parts) != builder.parts
    ):
        raise KitError(
            f"{builder.name} has several parts. Let {name} take `parts`, and pass that on to its parent."
        )
    if config.network != getattr(getattr(policy, "config", None), "network", "mlp"):
        raise KitError(f"{name} makes no use of --network. Leave it out, or subclass a built-in learner.")
    return policy
