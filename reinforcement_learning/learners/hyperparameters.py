"""The settings that trainable policies share."""

import inspect
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field

from reinforcement_learning.common.kept_code import import_class
from reinforcement_learning.common.settings import Amount, Count, PositiveCount, Settings, Share, plain_value
from reinforcement_learning.common.user_code import names_code
from reinforcement_learning.errors import KitError, logger, suggestion
from reinforcement_learning.learners.constructors import is_variable, settings_for

NETWORKS = {"mlp": None, "attention": "reinforcement_learning.learners.networks.encoders:Attention"}
BatchSize = Annotated[PositiveCount, Field(le=262_144)]
RolloutSize = Annotated[PositiveCount, Field(le=4_194_304)]
BufferSize = Annotated[PositiveCount, Field(le=20_000_000)]


class Exploration(Settings):
    """What the trainer applies for any policy. The flags of a constructor are further attributes."""

    model_config = ConfigDict(frozen=False, extra="allow")
    run_defaults: ClassVar[dict[str, Any]] = {}  # Settings of the run that suit this learner better.
    shape_names: ClassVar[tuple[str, ...]] = ()  # Weights fit only with these.

    gamma: Share = 0.999
    """Discount for each environment step."""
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

    def plain(self) -> dict[str, Any]:
        return super().plain() | (self.model_extra or {})

    def idle_flags(self) -> dict[str, str]:
        """Those that change nothing beside the others' values, each with the reason."""
        if self.eps_decay is not None:
            return dict.fromkeys(("eps_schedule", "eps_fraction"), "with --eps-decay") | (
                {"eps_decay": "unless --eps-start is above --eps-end"}
                if self.eps_start <= self.eps_end
                else {}
            )
        if self.eps_start == self.eps_end:
            return dict.fromkeys(("eps_schedule", "eps_fraction"), "while --eps-start equals --eps-end")
        return {}


class Hyperparameters(Exploration):
    """Those of the built-in learners."""

    # A user's own loop runs one stock environment, and so has far less data than the trainer.
    own_loop_defaults: ClassVar[dict[str, Any]] = {}
    shape_names: ClassVar[tuple[str, ...]] = ("network", "hidden_size")

    network: str = "mlp"
    """What reads the observation: mlp, attention, or a torch module of your own as module:Class."""
    learning_rate: Amount = 1e-3
    """Adam's step size, at first."""
    hidden_size: PositiveCount = Field(default=64, le=4096)
    """Width of the networks' hidden layers."""
    batch_size: BatchSize = 512
    """Transitions in one gradient step."""
    device: str = "cpu"
    """A torch device: cpu, cuda, cuda:1, mps."""

    @classmethod
    def parse(cls, values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Self:
        """With the network's own settings, as further attributes."""
        settings = super().parse(values, origins)
        return settings.replace(**vars(network_settings(settings.network, cls).parse(values, origins)))

    def network_options(self) -> dict[str, Any]:
        return network_settings(self.network, type(self)).own(self.model_extra or {})

    @classmethod
    def given_in(cls, parameters: Any) -> dict[str, Any]:
        """From a dict, or any object with attributes named like these, such as the starter kit's flags."""
        if isinstance(parameters, str | int | float | list | tuple):
            raise KitError(
                f"in_parameters cannot be {parameters!r}. Give a dict, or an object with attributes."
            )
        source = SimpleNamespace(**parameters) if isinstance(parameters, Mapping) else parameters
        network = plain_value(getattr(source, "network", "mlp"))
        known = [*cls.flags(), *network_settings(network, cls).flags()]
        for name in parameters if isinstance(parameters, Mapping) else ():
            if name not in (*known, "use_gpu"):
                hint = suggestion(name, known)
                logger.warning(f"This learner has no use for {name!r} in its in_parameters.{hint}")
        values = {name: getattr(source, name) for name in [*known, *cls.stored_only] if hasattr(source, name)}
        device = values.get("device", "cuda" if getattr(source, "use_gpu", False) else "cpu")
        return values | {"device": str(device)}  # It may be a torch.device.


class DDDQNConfig(Hyperparameters):
    """A user's class may ask for these too, so they are here, where no torch is imported."""

    own_loop_defaults: ClassVar[dict[str, Any]] = {
        "n_step": 1,
        "batch_size": 128,
        "update_every": 8,
        "buffer_min_size": 0,
    }

    eps_start: Share = 0.2
    """Epsilon, the probability of a random legal action, at first."""
    buffer_size: BufferSize = 200_000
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
    n_step: PositiveCount = Field(default=4, le=1024)
    """Decisions over which rewards are summed before the target network takes over."""
    prioritised: bool = False
    """Replay transitions in proportion to their last TD error."""
    priority_exponent: Amount = 0.6
    """A transition's priority is its TD error to this power."""
    priority_correction: Share = 0.4
    """Exponent of the importance weights at first. It rises to 1 over the budget."""
    layer_sizes: str | None = None
    """In place of two layers of hidden-size: each hidden layer's width, such as 128,128,64."""

    def idle_flags(self) -> dict[str, str]:
        priorities = () if self.prioritised else ("priority_exponent", "priority_correction")
        widths = {"hidden_size": "with --layer-sizes"} if self.layer_sizes else {}
        return super().idle_flags() | dict.fromkeys(priorities, "without --prioritised") | widths

    def widths(self) -> list[int]:
        if self.layer_sizes is None:
            return [self.hidden_size] * 2
        if not re.fullmatch(r"[1-9]\d*(, *[1-9]\d*)+", self.layer_sizes):
            raise KitError(
                f"--layer-sizes cannot be {self.layer_sizes!r}. Give two or more widths, like 128,64."
            )
        return [int(width) for width in self.layer_sizes.split(",")]


def network_class(name: str) -> type | None:
    """None for `mlp`, whose heads read the observation itself."""
    if name not in NETWORKS and not names_code(name):
        raise KitError(
            f"Unknown network {name!r}.{suggestion(name, NETWORKS)} Choose {', '.join(NETWORKS)} or "
            "module:Class."
        )
    if (path := NETWORKS.get(name, name)) is None:
        return None
    from torch import nn

    return import_class(path, nn.Module)


def network_settings(name: str, learner: type[Settings]) -> type[Settings]:
    """A flag for each argument of the network's constructor."""
    if (network := network_class(name)) is None:
        return Settings
    parameters = list(inspect.signature(network).parameters.values())
    if not parameters:
        raise KitError(f"{name} must take the shapes of the observation's parts as its first argument.")
    model = settings_for(network, tuple(own.name for own in parameters[1:]))
    for parameter in parameters[1:]:
        if parameter.name in learner.model_fields:
            raise KitError(f"{name} has an argument {parameter.name!r}, which is a flag already. Rename it.")
        if parameter.name not in model.model_fields and not is_variable(parameter):
            raise KitError(
                f"The argument {parameter.name!r} of {network.__name__} cannot become a flag. "
                "Give it a number, a text or a truth value as its default."
            )
    return model
