"""The algorithms by name. A new one is a file beside this, and a line here."""

from importlib import import_module
from typing import Any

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
