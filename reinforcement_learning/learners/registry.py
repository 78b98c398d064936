"""The algorithms by name. A new one is a file beside this, and a line here."""

import pkgutil
import sys
from typing import Any, TypeGuard

# By module and class, so that torch is imported only when one is asked for.
ALGORITHMS = {
    "ppo": "reinforcement_learning.learners.ppo:PPOAgent",
    "dddqn": "reinforcement_learning.learners.dddqn:DDDQNPolicy",
    "ppg": "reinforcement_learning.learners.ppg:PPGAgent",
    "dmc": "reinforcement_learning.learners.dmc:DMCPolicy",
    "bc": "reinforcement_learning.learners.bc:BCPolicy",
}
# A subclass that overrides none of these acts by its network.
ACTING = ("act", "act_batch", "choose", "_act", "outputs")


def learner_class(algorithm: str) -> Any:
    return pkgutil.resolve_name(ALGORITHMS[algorithm])


def is_learner_class(kind: type) -> TypeGuard[Any]:
    """A built-in one, or a user's subclass of one. There is none before torch has been imported for it."""
    module = sys.modules.get("reinforcement_learning.learners.learner")
    return module is not None and issubclass(kind, module.Learner)


def is_learner(policy: object) -> TypeGuard[Any]:
    return is_learner_class(type(policy))
