"""A trainable POLICY by its name: its class, its settings, and an instance."""

from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self

from reinforcement_learning.common.kept_code import import_class
from reinforcement_learning.common.settings import Settings, plain_value
from reinforcement_learning.common.user_code import names_code
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.learners.constructors import construct_policy, constructor_settings, parameters_of
from reinforcement_learning.learners.hyperparameters import DDDQNConfig, Exploration, network_settings
from reinforcement_learning.learners.registry import ALGORITHMS, is_learner_class, learner_class
from reinforcement_learning.policies.flatland_entry import is_flatland_entry
from reinforcement_learning.policy import Policy


def policy_class(algorithm: str) -> type[Policy]:
    """`algorithm` is a learner's name, or a user's class as module:Class."""
    if algorithm in ALGORITHMS:
        return learner_class(algorithm)
    if not names_code(algorithm):
        raise KitError(
            f"Unknown policy {algorithm!r}.{suggestion(algorithm, ALGORITHMS)} "
            f"Choose {', '.join(ALGORITHMS)}, or module:Class."
        )
    if is_flatland_entry(algorithm):
        raise KitError(
            f"{algorithm} has flatland-rl's interface, which cannot learn. Subclass the kit's Policy."
        )
    return import_class(algorithm, Policy)


class Recipe(NamedTuple):
    """All that it takes, with a layout, to make an untrained policy."""

    algorithm: str
    config: Exploration
    arguments: dict[str, Any]  # Of a user's constructor.

    def make(self, layout: Layout, evaluation_mode: bool) -> Policy:
        kind = policy_class(self.algorithm)
        if is_learner_class(kind):
            return kind.from_layout(layout, self.config.model_copy(), self.arguments, evaluation_mode)
        parameters = InParameters(**vars(self.config))
        return construct_policy(kind, layout, parameters, self.arguments, evaluation_mode)

    def plain(self) -> dict[str, Any]:
        return self.arguments | self.config.plain()

    @property
    def network(self) -> str:
        return getattr(self.config, "network", "mlp")

    @property
    def device(self) -> str:
        return self.plain().get("device", "cpu")

    def on_device(self, device: str) -> Self:
        arguments = self.arguments | ({"device": device} if "device" in self.arguments else {})
        config = self.config.replace(**self.config.own({"device": device}))
        return self._replace(config=config, arguments=arguments)


class InParameters(SimpleNamespace):
    """What a user's class gets. It notes what is read, so that the trainer can name idle flags."""

    names_read: ClassVar[set[str]] = set()

    def __getattribute__(self, name: str) -> Any:
        InParameters.names_read.add(name)
        return super().__getattribute__(name)

    @classmethod
    def take_unread(cls) -> set[str]:
        read, cls.names_read = cls.names_read, set()
        return set() if "__dict__" in read else DDDQNConfig.flags().keys() - Exploration.flags().keys() - read


class PolicyFlags:
    """The settings of one policy class: those of its kind, of its network, and of its constructor."""

    def __init__(self, algorithm: str, network: Any = None, taken: Collection[str] = ()) -> None:
        """An argument whose name is `taken` by another flag keeps its default."""
        self.algorithm, kind = algorithm, policy_class(algorithm)
        takes_parameters = "in_parameters" in parameters_of(kind)
        self.config: type[Exploration] = DDDQNConfig if takes_parameters else Exploration
        self.network: type[Settings] = Settings
        self.arguments = constructor_settings(kind, taken)
        if is_learner_class(kind):
            self.config = kind.config_type
            self.network = network_settings(str(plain_value(network) or "mlp"), self.config)
        elif network not in (None, "mlp") and "network" not in self.arguments.flags():
            raise KitError(f"{algorithm} makes no use of --network. Drop it, or subclass a built-in learner.")

    def defaults(self) -> dict[str, Any]:
        return self.config.defaults() | self.network.defaults() | self.arguments.defaults()

    def parse(self, values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Recipe:
        arguments = self.arguments.parse(values, origins).plain()
        return Recipe(self.algorithm, self.config.parse(values, origins), arguments)
