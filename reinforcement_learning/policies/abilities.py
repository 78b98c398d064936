"""What the kit asks of any policy, beyond the members of `Policy`. Built-in ones have attributes for it."""

from typing import Any

from reinforcement_learning.common.per_train import goes_train_by_train
from reinforcement_learning.learners.buffers.hidden_states import HiddenStates
from reinforcement_learning.learners.registry import is_learner
from reinforcement_learning.learners.sampling import Preferences
from reinforcement_learning.policy import Policy


def overrides(policy: Policy, *methods: str) -> bool:
    """Whether it has any of these methods in a form of its own."""
    return any(getattr(type(policy), name, None) is not getattr(Policy, name, None) for name in methods)


def works_in_batches(kind: type[Policy]) -> bool:
    """If not, it gets one episode at a time, and a slot is a handle."""
    return kind.act_batch is not Policy.act_batch and not goes_train_by_train(kind, "act")


def samples_actions(policy: Policy) -> bool:
    """From the probabilities that it then shows as its preferences."""
    return works_in_batches(type(policy)) and getattr(policy, "samples_actions", False) is True


def preferences_of(policy: Policy) -> Preferences | None:
    return _attribute(policy, "preferences", Preferences)


def hidden_states_of(policy: Policy) -> HiddenStates:
    """What it remembers of each train."""
    return _attribute(policy, "hidden", HiddenStates) or HiddenStates(0)


def for_evaluation(policy: Policy) -> Policy:
    """The policy that plays the evaluation episodes during training. It is never asked to learn."""
    if is_learner(policy):
        return policy.for_evaluation()
    # In batches, training episodes are under way, and the policy may hold state for their slots.
    return policy.clone() if works_in_batches(type(policy)) else policy


def _attribute(policy: Policy, name: str, kind: type) -> Any:
    """A user's class may use the name for something else."""
    return value if isinstance(value := getattr(policy, name, None), kind) else None
