"""The settings that every trainable policy has. A policy of your own gets them as `in_parameters`."""

from collections.abc import Mapping
from dataclasses import dataclass, make_dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, Self

from reinforcement_learning.errors import KitError, notify, suggestion
from reinforcement_learning.learners.encoders.registry import flag_fields, network_class
from reinforcement_learning.settings import Amount, PositiveCount, Settings, Share
from reinforcement_learning.user_code import name_of


@dataclass(kw_only=True)
class Hyperparameters(Settings):
    # A user's own loop runs one stock environment, and so has far less data than the trainer.
    own_loop_defaults: ClassVar[dict[str, Any]] = {}

    run_defaults: ClassVar[dict[str, Any]] = {}  # Settings of the run that suit this learner better.
    shape_names: ClassVar[tuple[str, ...]] = ("network", "hidden_size")  # Weights fit only with these.

    network: str = "mlp"
    """What reads the observation: mlp, attention, or a torch module of your own as module:Class."""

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
    def with_network(cls, name: str) -> type[Self]:
        """These settings, and the network's own."""
        return _extended(vars(cls).get("_base", cls), network_class(name))

    @classmethod
    def from_values(cls, values: Mapping[str, Any], origin: str | None = None) -> Self:
        kind = cls.with_network(str(values.get("network", cls.network)))
        return kind(**kind.checked(values, origin))

    def network_options(self) -> dict[str, Any]:
        fields = flag_fields(network_class(self.network))
        return {name: getattr(self, name, field.default) for name, _, field in fields}

    @classmethod
    def given_in(cls, parameters: Any) -> dict[str, Any]:
        """From a dict, or any object with attributes named like these, such as the starter kit's flags."""
        if isinstance(parameters, str | int | float | list | tuple):
            raise KitError(
                f"in_parameters cannot be {parameters!r}. Give a dict, or an object with attributes."
            )
        source = SimpleNamespace(**parameters) if isinstance(parameters, Mapping) else parameters
        network = getattr(source, "network", cls.network)
        network = name_of(network) if isinstance(network, type) else network
        known = cls.with_network(network).names()
        for name in parameters if isinstance(parameters, Mapping) else ():
            if name not in (*known, "use_gpu"):
                notify(f"This learner has no use for {name!r} in its in_parameters.{suggestion(name, known)}")
        values = {name: getattr(source, name) for name in known if hasattr(source, name)} | {
            "network": network
        }
        if getattr(source, "use_gpu", False):
            values.setdefault("device", "cuda")
        return values | {"device": str(values.get("device", cls.device))}  # It may be a torch.device.


@cache
def _extended(base: Any, network: type | None) -> Any:
    if network is None:
        return base
    fields = flag_fields(network)
    for name, *_ in fields:
        if name in base.names():
            raise KitError(f"{network.__name__} has an argument {name!r}, as the learner does. Rename it.")
    namespace = {
        "_base": base,
        "shape_names": (*base.shape_names, *(name for name, *_ in fields)),
        # pickle could not find this class by its name.
        "__reduce__": lambda self: (base.from_values, (vars(self),)),
    }
    return make_dataclass(base.__name__, fields, bases=(base,), namespace=namespace, kw_only=True)
