"""The settings of DDDQN. A user's class may ask for them too, and so they need no torch."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from reinforcement_learning.errors import KitError
from reinforcement_learning.learners.hyperparameters import Hyperparameters
from reinforcement_learning.settings import Amount, Count, PositiveCount, Share


@dataclass(kw_only=True)
class DDDQNConfig(Hyperparameters):
    own_loop_defaults: ClassVar[dict[str, Any]] = {
        "n_step": 1,
        "batch_size": 128,
        "update_every": 8,
        "buffer_min_size": 0,
    }

    eps_start: Share = 0.2
    """Epsilon, the probability of a random legal action, at first."""
    buffer_size: PositiveCount = 200_000
    """Transitions in the replay buffer."""
    buffer_min_size: Count = 5_000
    """Transitions to collect before learning begins."""
    update_every: PositiveCount = 256
    """Transitions between gradient steps."""
    tau: Share = 0.02
    """How far the target network moves towards the online one after each gradient step."""
    double: bool = True
    """Pick the next action with the online network, and value it with the target network."""
    max_grad_norm: Amount = 10.0
    """0 switches gradient clipping off."""
    n_step: PositiveCount = 4
    """Decisions over which rewards are summed before the target network takes over."""
    prioritised: bool = False
    """Replay transitions in proportion to their last TD error."""
    priority_exponent: Amount = 0.6
    """A transition's priority is its TD error to this power."""
    priority_correction: Share = 0.4
    """Exponent of the importance weights at first. It rises to 1 over the budget."""
    layer_sizes: str | None = None
    """In place of two layers of hidden-size: each hidden layer's width, such as 128,128,64."""

    def widths(self) -> list[int]:
        if self.layer_sizes is None:
            return [self.hidden_size] * 2
        if not re.fullmatch(r"[1-9]\d*(, *[1-9]\d*)+", self.layer_sizes):
            raise KitError(
                f"--layer-sizes cannot be {self.layer_sizes!r}. Give two or more widths, like 128,64."
            )
        return [int(width) for width in self.layer_sizes.split(",")]
