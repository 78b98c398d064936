"""Networks. They know nothing of Flatland. Users' pickles look for them under this name."""

from reinforcement_learning.learners.networks.actor_critic import ActorCritic, PhasicActorCritic
from reinforcement_learning.learners.networks.layers import RunningNormaliser
from reinforcement_learning.learners.networks.values import ActionScorer, DuelingQNetwork, RoleScorers

__all__ = [
    "ActionScorer",
    "ActorCritic",
    "DuelingQNetwork",
    "PhasicActorCritic",
    "RoleScorers",
    "RunningNormaliser",
]
