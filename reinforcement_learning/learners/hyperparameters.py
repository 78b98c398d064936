"""The settings that every trainable policy has. A policy of your own gets them as `in_parameters`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from reinforcement_learning.settings import Amount, PositiveCount, Settings, Share


@dataclass(kw_only=True)
class Hyperparameters(Settings):
    # A user's own loop runs one stock environment, and so has far less data than the trainer.
    own_loop_defaults: ClassVar[dict[str, Any]] = {}

    gamma: Share = 0.999
    """Discount for each environment step."""
    learning_rate: Amount = 1e-3
    """Adam's step size, at first."""
    hidden_size: PositiveCount = 64
    """Width of the networks' hidden layers."""
    batch_size: PositiveCount = 512
    """Transitions in one gradient step."""
    eps_start: Share = 1.0
    """Epsilon, the probability of a random legal action, at first."""
    eps_end: Share = 0.01
    """Epsilon in the end."""
    eps_schedule: Literal["exponential", "linear"] = "exponential"
    """How epsilon falls."""
    eps_fraction: Share = 0.5
    """Share of the budget after which epsilon is eps-end."""
    eps_decay: Share | None = None
    """In place of that schedule: multiply epsilon by this after each episode."""
    device: str = "cpu"
    """A torch device: cpu, cuda, cuda:1, mps."""

    @classmethod
    def from_object(cls, parameters: Any) -> Self:
        """From any object with attributes named like these, such as the starter kit's parsed flags."""
        if isinstance(parameters, cls):
            return parameters
        values = cls.own_loop_defaults | {
            name: getattr(parameters, name) for name in cls.names() if hasattr(parameters, name)
        }
        if getattr(parameters, "use_gpu", False):
            values.setdefault("device", "cuda")
        values["device"] = str(values.get("device", cls.device))  # It may be a torch.device.
        return cls(**values)
