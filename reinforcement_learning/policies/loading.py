"""From a `PolicySpec` to a player: the policy, and the builder that it needs."""

import filecmp
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reinforcement_learning.common.kept_code import name_for, offer_code
from reinforcement_learning.common.user_code import listed_names, module_of, names_code
from reinforcement_learning.envs.engines import stock_only_features
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.formats.manifest import Manifest
from reinforcement_learning.learners.registry import is_learner
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.abilities import samples_actions
from reinforcement_learning.policies.builders import UnusableFlags, builder_for
from reinforcement_learning.policies.classes import PolicyFlags, Recipe, policy_class
from reinforcement_learning.policies.flatland_entry import EntryPolicy
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policies.planner import Planner, PlannerSettings
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.spec import (
    BUILT_IN,
    BuiltIn,
    BundleFolder,
    CheckpointFile,
    FlatlandEntry,
    KitClass,
    OnnxFile,
    PolicyFile,
    PolicyObject,
    PolicySpec,
    parse_policy,
)
from reinforcement_learning.policy import Policy


class LoadedAs(NamedTuple):
    """What `load_policy` leaves on a policy, beside its `builder`."""

    name: str
    rewards: str | None


def load(spec: PolicySpec) -> Player:
    spec = _unpacked(spec) if isinstance(spec, BundleFolder) else spec
    make, builder = _policy_maker_and_builder(spec)
    policy, futures = make(), spec.settings.lookahead
    if futures and not samples_actions(policy):
        text = f"{spec.name} does not sample its actions as ppo does, and cannot use --lookahead. Drop it."
        raise UnusableFlags(text, ["lookahead"])
    if futures and (obstacles := stock_only_features([], builder, "default")):
        raise KitError(f"--lookahead simulates on the twin, which cannot run {obstacles[0]}. Leave it out.")
    return Player(policy, builder, futures=futures, renew=None if _is_built_in(policy) else make)


def _unpacked(spec: BundleFolder) -> PolicySpec:
    """What the bundle plays, with its flags and its copies of the user's code."""
    bundle, folder = Manifest.read(spec.path), spec.path.parent
    for name in bundle.data:  # Its code will open them by those names.
        if filecmp.cmpfiles(folder, ".", [name], shallow=False)[0] != [name]:
            raise KitError(
                f"{folder} needs its own {name} in the working folder. Run the command in {folder}."
            )
    settings = spec.settings.replace(**bundle.settings | spec.settings.plain())
    names = [bundle.policy, *bundle.code, settings.observation, settings.features, settings.mask]
    offer_code(spec.path, [own for text in names for own in listed_names(text)], settings.trust_files)
    return replace(parse_policy(bundle.policy_in(folder), settings), example=spec.example)


def _policy_maker_and_builder(spec: PolicySpec) -> tuple[Callable[[], Policy], Builder]:
    name, settings = spec.name, spec.settings
    builder_of = partial(builder_for, owner=name, settings=settings, example=spec.example)
    match spec:
        case CheckpointFile(path=path):
            checkpoint = Checkpoint.read(path)
            offer_code(path, checkpoint.code_names(), settings.trust_files)
            policy_class(checkpoint.algorithm)  # First, as its file may hold the observation too.
            builder = builder_of(checkpoint.layout)
            return partial(restore, checkpoint, path, builder.layout(), settings.device), builder
        case OnnxFile(path=path):
            exported = OnnxPolicy(path)
            offer_code(path, exported.description.layout.code_names(), settings.trust_files)
            return lambda: exported, builder_of(exported.description.layout)
        case BuiltIn():
            arguments = PlannerSettings.own(vars(settings)) if BUILT_IN[name] is Planner else {}
            return partial(BUILT_IN[name], **arguments), builder_of(BUILT_IN[name])
        case KitClass():
            builder, recipe = builder_of(policy_class(name)), PolicyFlags(name).parse({})
            return partial(recipe.on_device(settings.device).make, builder.layout(), True), builder
        case FlatlandEntry():
            return partial(EntryPolicy, name), builder_of(EntryPolicy)
        case PolicyObject(policy=policy):
            own = getattr(policy, "builder", None)
            stored = policy.stored_layout() if is_learner(policy) else None
            layout = own.layout() if isinstance(own, Builder) else stored
            return partial(_copy_for_playing, policy), builder_of(layout or type(policy))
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


def restore(checkpoint: Checkpoint, path: Path, layout: Layout, device: str) -> Policy:
    """The checkpoint's policy, for playing."""
    settings = PolicyFlags(checkpoint.algorithm, checkpoint.config.get("network")).config
    config = settings.parse(checkpoint.config, dict.fromkeys(checkpoint.config, str(path)))
    recipe = Recipe(checkpoint.algorithm, config, checkpoint.arguments)
    policy = recipe.on_device(device).make(layout, evaluation_mode=True)
    checkpoint.load_into(policy, path)
    if is_learner(policy):
        policy.trained_rewards, policy.derived = checkpoint.config.get("rewards"), checkpoint.derived
    return policy


def rewards_of(spec: PolicySpec) -> str | None:
    """That it was trained with, if that is known."""
    match spec:
        case BundleFolder(path=path):
            return Manifest.read(path).rewards or rewards_of(_unpacked(spec))
        case PolicyFile(path=path):
            is_onnx = isinstance(spec, OnnxFile)
            rewards = (
                OnnxPolicy(path).description.rewards
                if is_onnx
                else Checkpoint.read(path).config.get("rewards")
            )
            offer_code(path, [rewards or ""], spec.settings.trust_files)
            return rewards
        case PolicyObject(policy=policy):
            loaded = getattr(policy, "loaded_as", None)
            return loaded.rewards if loaded else policy.trained_rewards if is_learner(policy) else None
    return None


def code_names(player: Player) -> list[str]:
    """The `module:name` of every class and function that playing needs, the user's included."""
    policy = player.policy
    own = policy.name if isinstance(policy, EntryPolicy) else name_for(type(policy))
    network = policy.config.network if is_learner(policy) else ""
    return [*filter(names_code, [own, network]), *player.builder.layout().code_names()]


def has_users_code(player: Player) -> bool:
    return any(map(is_users_code, code_names(player)))


def is_users_code(name: str) -> bool:
    """Any that is not the kit's, even if it is installed."""
    return names_code(name) and not module_of(name).startswith("reinforcement_learning.")
