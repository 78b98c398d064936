"""From a `PolicySpec` to a player: the policy, and the builder that it needs."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from reinforcement_learning.common.settings import flag, plain_value
from reinforcement_learning.common.user_code import (
    construct_with,
    import_class,
    module_files,
    module_of,
    name_of,
    names_code,
    with_colon,
)
from reinforcement_learning.control.five_actions import EveryStep
from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.envs.engines import stock_only_features
from reinforcement_learning.errors import KitError, first_line, suggestion
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.learners.hyperparameters import DDDQNConfig, Hyperparameters
from reinforcement_learning.learners.registry import ALGORITHMS, is_learner, learner_class
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.registry import (
    PLANNERS_OWN,
    BuilderSettings,
    make_builder,
    stored_builder,
)
from reinforcement_learning.policies.flatland_entry import EntryPolicy, is_flatland_entry
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policies.planner import Planner, PlannerSettings
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.spec import (
    BUILT_IN,
    BuiltIn,
    CheckpointFile,
    FlatlandEntry,
    KitClass,
    OnnxFile,
    PolicyObject,
    PolicySpec,
)
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.env_files import MOST_TRAINS
from reinforcement_learning.scenarios.sources import Case

WHOLE_ENV = "flatland.envs.observations:FullEnvObservation"


class UnusableFlags(KitError):
    def __init__(self, message: str, names: list[str] | None = None) -> None:
        super().__init__(message)
        self.names = names or []


def load(spec: PolicySpec) -> Player:
    make, builder = _policy_maker_and_builder(spec)
    policy = make()
    futures = spec.settings.lookahead
    if futures and not (policy.samples_actions and policy.works_in_batches):
        raise UnusableFlags(
            f"{spec.name} does not sample its actions as ppo does, and cannot use --lookahead. Drop it.",
            ["lookahead"],
        )
    if futures and (obstacles := stock_only_features([], builder, "default")):
        raise KitError(f"--lookahead simulates on the twin, which cannot run {obstacles[0]}. Leave it out.")
    return Player(policy, builder, futures=futures, renew=None if _is_built_in(policy) else make)


def _policy_maker_and_builder(spec: PolicySpec) -> tuple[Callable[[], Policy], Builder]:
    name, settings, example = spec.name, spec.settings, spec.example
    match spec:
        case CheckpointFile(path=path):
            checkpoint = Checkpoint.read(path)
            policy_class(checkpoint.algorithm)  # First, as its file may hold the observation too.
            builder = stored_builder(checkpoint.layout, path, settings, example)
            return partial(restore, checkpoint, path, builder, settings.device), builder
        case OnnxFile(path=path):
            exported = OnnxPolicy(path)
            return lambda: exported, stored_builder(exported.description.layout, path, settings, example)
        case BuiltIn():
            kind = BUILT_IN[name]
            arguments = PlannerSettings.own(vars(settings)) if kind is Planner else {}
            return partial(kind, **arguments), builder_for_class(kind, name, settings, example)
        case KitClass():
            builder = builder_for_class(policy_class(name), name, settings, example)
            config = config_type(name)(device=settings.device)
            return partial(make_policy, name, builder, config, evaluation_mode=True), builder
        case FlatlandEntry():
            return partial(EntryPolicy, name), _builder_for_entry(name, settings)
        case PolicyObject(policy=policy):
            return partial(_copy_for_playing, policy), _builder_for_object(policy, name, settings, example)
    raise TypeError(spec)


def _is_built_in(policy: Policy) -> bool:
    return policy.is_built_in if is_learner(policy) else type(policy) in (OnnxPolicy, *BUILT_IN.values())


def _copy_for_playing(policy: Policy) -> Policy:
    try:
        policy = policy if _is_built_in(policy) else policy.clone()
    except (TypeError, RuntimeError) as error:
        raise KitError(
            f"Each episode plays a copy of {type(policy).__name__}, which failed ({first_line(error)}). "
            "Give it a clone() method."
        ) from error
    return policy.for_evaluation() if is_learner(policy) else policy  # That shares only the weights.


def restore(checkpoint: Checkpoint, path: Path, builder: Builder, device: str) -> Policy:
    """The checkpoint's policy, for playing."""
    values = checkpoint.config | {"device": device}
    config = config_type(checkpoint.algorithm).parse(values, dict.fromkeys(values, str(path)))
    policy = make_policy(checkpoint.algorithm, builder, config, evaluation_mode=True)
    checkpoint.load_into(policy, path)
    return policy


def make_policy(algorithm: str, builder: Builder, config: Hyperparameters, evaluation_mode: bool) -> Policy:
    """An untrained one. `algorithm` is a learner's name, or a user's class as module:Class."""
    offered = {
        "state_size": builder.size,
        "action_size": builder.action_count,
        "in_parameters": config,
        "evaluation_mode": evaluation_mode,
        "num_agents": MOST_TRAINS,
        "departure_feature": builder.observation.departure_feature,
        "parts": builder.parts,
    }
    policy = construct_with(policy_class(algorithm), offered)
    if is_learner(policy) and len(builder.parts) > 1 and policy.parts != builder.parts:
        raise KitError(
            f"{builder.name} has several parts. Let {algorithm} take `parts`, and pass that on to its parent."
        )
    if config.network != _network_of(policy):
        raise KitError(
            f"{algorithm} makes no use of --network. Leave it out, or subclass a built-in learner."
        )
    if is_learner(policy):
        policy.layout = builder.layout()
    if algorithm in ALGORITHMS:
        policy.compile_actor()
    return policy


def policy_class(algorithm: str) -> type[Policy]:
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


def config_type(algorithm: str) -> type[Hyperparameters]:
    """A class that has no settings of its own, but asks for `in_parameters`, gets the starter kit's."""
    kind = policy_class(algorithm)
    asks = "in_parameters" in inspect.signature(kind).parameters
    return kind.config_type or (DDDQNConfig if asks else Hyperparameters)


def builder_for_class(
    kind: type[Policy], name: str, settings: BuilderSettings, example: Case | None = None
) -> Builder:
    default = plain_value(kind.observation)
    if not kind.observation_is_fixed:
        if planners := {settings.observation, settings.control} & set(PLANNERS_OWN):
            raise KitError(f"{planners.pop()} is the planner's own. Choose another, or leave the flag out.")
        return make_builder(settings, default=default, example=example)
    own = make_builder(default=default, example=example)
    options = [*own.control.option_names, *["signals_version"] * (own.control.name == Signals.name)]
    options += ["mask"] * (own.control.name != EveryStep.name)  # A plan cannot keep to a mask.
    usable = {option: getattr(settings, option) for option in options}
    _refuse_others(name, settings, usable | {"observation": own.name, "control": own.control.name})
    return make_builder(BuilderSettings(**usable), default=default, example=example)


def _builder_for_entry(name: str, settings: BuilderSettings) -> Builder:
    observation = settings.observation if names_code(with_colon(settings.observation or "")) else WHOLE_ENV
    _refuse_others(name, settings, {"observation": observation})
    return make_builder(BuilderSettings(observation=observation, control=EveryStep.name))


def _builder_for_object(
    policy: Policy, name: str, settings: BuilderSettings, example: Case | None
) -> Builder:
    if isinstance(policy.builder, Builder):
        return stored_builder(policy.builder.layout(), name, settings, example)
    if is_learner(policy):
        return stored_builder(policy.stored_layout(), name, settings, example)
    return builder_for_class(type(policy), name, settings, example)


def _refuse_others(name: str, settings: BuilderSettings, used: dict[str, Any]) -> None:
    given = BuilderSettings.own(settings.plain())
    if unused := [option for option, value in given.items() if used.get(option) != value]:
        flags = ", ".join(map(flag, unused))
        raise UnusableFlags(
            f"{name} has a builder of its own, and cannot use {flags}. Leave that out.", unused
        )


def _network_of(policy: Policy) -> str:
    return policy.config.network if is_learner(policy) else "mlp"


def rewards_of(spec: PolicySpec) -> str | None:
    """That it was trained with, if that is known."""
    match spec:
        case CheckpointFile(path=path):
            return Checkpoint.read(path).config.get("rewards")
        case OnnxFile(path=path):
            return OnnxPolicy(path).description.rewards
        case PolicyObject(policy=policy):
            return policy.trained_rewards
    return None


def code_names(player: Player) -> list[str]:
    """The `module:name` of every class and function that playing needs, the user's included."""
    policy, layout = player.policy, player.builder.layout()
    own = policy.name if isinstance(policy, EntryPolicy) else name_of(type(policy))
    return list(
        filter(
            names_code, [own, _network_of(policy), layout.observation, *layout.features, layout.mask or ""]
        )
    )


def has_users_code(player: Player) -> bool:
    return any(map(is_users_code, code_names(player)))


def is_users_code(name: str) -> bool:
    """Any that is not the kit's, even if it is installed. A starter kit's package has the kit's name."""
    module = module_of(name)
    return names_code(name) and (
        not module.startswith("reinforcement_learning.") or bool(module_files([module]))
    )
