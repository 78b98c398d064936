"""The settings that every trainable policy has. A policy of your own gets them as `in_parameters`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from reinforcement_learning.settings import Settings


@dataclass(kw_only=True)
class Hyperparameters(Settings):
    positive: ClassVar[tuple[str, ...]] = ("hidden_size", "batch_size")
    at_most_one: ClassVar[tuple[str, ...]] = ("gamma", "eps_start", "eps_end", "eps_decay", "eps_fraction")
    # A user's own loop runs one stock environment, and so has far less data than the trainer.
    own_loop_defaults: ClassVar[dict[str, Any]] = {}

    gamma: float = 0.999
    """Discount for each environment step."""
    learning_rate: float = 1e-3
    hidden_size: int = 64
    """Width of the networks' hidden layers."""
    batch_size: int = 512
    """Transitions in one gradient step."""
    eps_start: float = 1.0
    """Probability of a random legal action, at first."""
    eps_end: float = 0.01
    eps_schedule: Literal["exponential", "linear"] = "exponential"
    eps_fraction: float = 0.5
    """Share of the budget after which epsilon is eps-end."""
    eps_decay: float | None = None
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
        return cls(**values)
