"""From the name of a POLICY to the policy and its builder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from reinforcement_learning.envs.engines import stock_only_features
from reinforcement_learning.errors import KitError, notify, suggestion
from reinforcement_learning.learners.registry import ALGORITHMS
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.flags import BuilderFlags
from reinforcement_learning.observations.registry import (
    PLANNERS_OWN,
    builder_for,
    describe_layout,
    new_builder,
)
from reinforcement_learning.per_train import PerTrainAdapter, unwrapped
from reinforcement_learning.policies.choice import PLANNER_FLAGS, GivenPolicy, PolicyChoice
from reinforcement_learning.policies.construction import config_type, construct, policy_class
from reinforcement_learning.policies.names import BUILT_IN, SHIPPED, checkpoint_path
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.stock_entry import StockEntry, entry_builder, is_stock_entry
from reinforcement_learning.policy import Policy
from reinforcement_learning.settings import flag
from reinforcement_learning.user_code import import_class, name_of


def player_for(choice: PolicyChoice) -> Player:
    policy, builder = resolve(choice)
    futures = choice.lookahead
    if futures == 1:
        raise KitError("--lookahead cannot be 1. Give at least 2 futures.")
    if futures and (obstacles := stock_only_features([], builder, "default")):
        raise KitError(f"--lookahead simulates on the twin, which cannot run {obstacles[0]}. Leave it out.")
    if futures and not (policy.samples_actions and policy.works_in_batches):
        # The flag may be meant for other policies in the same command.
        notify(f"{choice.name} does not sample its actions as ppo does, so it plays without --lookahead.")
        futures = None
    return Player(policy, builder, futures=futures)


def resolve(choice: PolicyChoice) -> tuple[Policy, Builder]:
    """A policy that is ready to play."""
    if isinstance(choice, GivenPolicy):
        return _from_object(choice)
    name, path = choice.name, checkpoint_path(choice.name)
    if path and path.suffix.lower() == ".onnx":
        exported = OnnxPolicy(path)
        return exported, builder_for(exported.description.observation, str(path), choice)
    if path:
        return _from_checkpoint(path, choice)
    if name in BUILT_IN:
        kind: Any = import_class(BUILT_IN[name], Policy)
        budget = {option: getattr(choice, option) for option in PLANNER_FLAGS if name == "planner"}
        return kind(**budget), default_builder(name, kind, choice)
    if name in ALGORITHMS:
        raise KitError(f"No {name} checkpoint is shipped. Train one with: flatland-kit train --policy {name}")
    if ":" not in name:
        names = [*BUILT_IN, *SHIPPED]
        raise KitError(
            f"Unknown policy {name!r}.{suggestion(name, names)} "
            f"Choose {', '.join(names)}, a checkpoint file or module:Class."
        )
    if is_stock_entry(name):
        return StockEntry(name), entry_builder(name, choice)
    builder = default_builder(name, policy_class(name), choice)
    return construct(name, builder, config_type(name)(device=choice.device), evaluation_mode=True), builder


def _from_object(choice: GivenPolicy) -> tuple[Policy, Builder]:
    policy = unwrapped(choice.policy)
    if isinstance(getattr(policy, "builder", None), Builder):
        builder = builder_for(policy.builder.layout(), choice.name, choice)
    elif hasattr(policy, "algorithm"):
        builder = stored_builder(
            {"size": policy.state_size, "actions": policy.action_size}, Path(choice.name), choice
        )
    else:
        builder = default_builder(choice.name, type(policy), choice)
    # A learner's copy shares its weights, and leaves its hidden states and its generator alone.
    return PerTrainAdapter.around(
        policy.for_evaluation() if hasattr(policy, "algorithm") else policy
    ), builder


def code_names(policy: Policy, builder: Builder) -> list[str]:
    """The `module:name` of every class and function that playing needs, the user's included."""
    network = getattr(getattr(policy, "config", None), "network", "")
    own = policy.name if isinstance(policy, StockEntry) else name_of(type(unwrapped(policy)))
    names = [own, str(network), builder.name]
    return [name for name in [*names, *(feature.name for feature in builder.own_features)] if ":" in name]


def _from_checkpoint(path: Path, choice: PolicyChoice) -> tuple[Policy, Builder]:
    from reinforcement_learning.formats.checkpoint import Checkpoint  # It imports torch.

    checkpoint = Checkpoint.read(path)
    builder = stored_builder(checkpoint.observation, path, choice)
    return restored(checkpoint, path, builder, choice.device), builder


def restored(checkpoint: Any, path: Path, builder: Builder, device: str) -> Policy:
    config = config_type(checkpoint.algorithm).from_values({**checkpoint.config, "device": device}, str(path))
    policy = construct(checkpoint.algorithm, builder, config, evaluation_mode=True)
    checkpoint.load_into(policy, path)
    return policy


def stored_builder(layout: dict[str, Any], path: Path, flags: BuilderFlags) -> Builder:
    """The builder of the checkpoint at `path`, which has this layout."""
    if "name" in layout:
        return builder_for(layout, str(path), flags)
    # From the starter kit, or from a user's own loop, where a policy is not told its builder.
    if flags.observation or flags.max_depth or flags.neighbours:
        candidates = [new_builder(flags)]
    else:
        control = flags.control or ("signals" if layout["actions"] == 3 else None)
        trees = [replace(flags, max_depth=depth, control=control) for depth in (1, 2, 3)]
        others = [flags, replace(flags, observation="neighbours")] if control == "signals" else []
        candidates = [new_builder(option) for option in others + trees]
    for builder in candidates:
        if (builder.size, builder.action_count) == (layout["size"], layout["actions"]):
            if not flags.observation:
                notify(f"{path} names no observation. By its size it is {describe_layout(builder.layout())}.")
            return builder
    raise KitError(
        f"{path} takes {layout['size']} values and has {layout['actions']} actions, which does not fit "
        f"{' or '.join(describe_layout(builder.layout()) for builder in candidates)}. "
        "Name its builder with --observation."
    )


def default_builder(name: str, kind: type[Policy], flags: BuilderFlags) -> Builder:
    """For a policy that does not come from a file."""
    if not kind.observation_is_fixed:
        if planners := {flags.observation, flags.control} & set(PLANNERS_OWN):
            raise KitError(f"{planners.pop()} is the planner's own. Choose another, or leave the flag out.")
        return new_builder(flags, kind.observation)
    # The flags may be meant for other policies in the same command.
    usable = new_builder(BuilderFlags(), kind.observation).control.option_names
    given = {option: value for option, value in flags.plain().items() if option in BuilderFlags.names()}
    builder = new_builder(BuilderFlags(**{o: given.pop(o) for o in usable if o in given}), kind.observation)
    own = {"observation": builder.name, "control": builder.control.name}
    if unused := [flag(option) for option, value in given.items() if own.get(option) != value]:
        notify(f"{name} has a builder of its own, so it plays without {', '.join(unused)}.")
    return builder


def share_out_flags(choices: list[PolicyChoice]) -> list[PolicyChoice]:
    """For the policies of one command. Beside an entry on flatland-rl's interface, a builder is its own."""
    named = [choice for choice in choices if not isinstance(choice, GivenPolicy)]
    entries = [choice.name for choice in named if is_stock_entry(choice.name)]
    if "planner" not in (choice.name for choice in named):
        for option in PLANNER_FLAGS:
            if getattr(choices[0], option) is not None:
                notify(f"{flag(option)} does nothing here. It is for the POLICY named planner.")
    if choices[0].device != PolicyChoice.device and not any(map(_may_use_torch, named)):
        notify("--device does nothing here. It is for checkpoints and classes that are given by name.")
    if not (entries and ":" in (choices[0].observation or "")) or len(entries) == len(choices):
        return choices
    notify(f"--observation is taken to be for {', '.join(entries)} alone.")
    return [choice if choice.name in entries else replace(choice, observation=None) for choice in choices]


def _may_use_torch(choice: PolicyChoice) -> bool:
    name = choice.name
    return not (name in BUILT_IN or name.lower().endswith(".onnx") or is_stock_entry(name))
