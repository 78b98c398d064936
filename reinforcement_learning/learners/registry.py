"""The algorithms by name. A new one is a file beside this, and a line here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeGuard

from reinforcement_learning.common.per_train import LearnerAdapter
from reinforcement_learning.policy import Policy

if TYPE_CHECKING:
    from reinforcement_learning.learners.learner import Learner

# By module and class, so that torch is imported only when one is asked for.
ALGORITHMS = {
    "ppo": "reinforcement_learning.learners.ppo:PPOAgent",
    "dddqn": "reinforcement_learning.learners.dddqn:DDDQNPolicy",
    "ppg": "reinforcement_learning.learners.ppg:PPGAgent",
    "dmc": "reinforcement_learning.learners.dmc:DMCPolicy",
    "bc": "reinforcement_learning.learners.bc:BCPolicy",
}


def learner_class(algorithm: str) -> Any:
    module, _, name = ALGORITHMS[algorithm].partition(":")
    return getattr(import_module(module), name)


def is_learner(policy: Policy) -> TypeGuard["Learner"]:
    """A built-in one, or a user's subclass of one."""
    return isinstance(policy, LearnerAdapter)
