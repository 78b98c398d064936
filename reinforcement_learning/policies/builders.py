"""The builder that a policy needs."""

from itertools import product
from typing import Any

from reinforcement_learning.common.settings import flag, plain_value
from reinforcement_learning.common.user_code import is_pinned, names_code, short_name, with_colon
from reinforcement_learning.control.five_actions import EveryStep
from reinforcement_learning.errors import KitError, logger, warn_once
from reinforcement_learning.formats.layout import Layout, Sizes
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.registry import (
    PLANNERS_OWN,
    BuilderSettings,
    make_builder,
    split_version,
)
from reinforcement_learning.policies.baselines import Rule
from reinforcement_learning.policies.flatland_entry import EntryPolicy
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.sources import Case

WHOLE_ENV = "flatland.envs.observations:FullEnvObservation"


class UnusableFlags(KitError):
    def __init__(self, message: str, names: list[str] | None = None) -> None:
        super().__init__(message)
        self.names = names or []


def builder_for(
    source: Layout | Sizes | type[Policy],
    owner: object,
    settings: BuilderSettings,
    example: Case | None = None,
    may_widen: bool = False,
) -> Builder:
    """The one that weights were trained with, or that a class asks for. `owner` names those in messages."""
    if isinstance(source, Sizes):
        return _by_size(source, owner, settings, example)
    if isinstance(source, Layout):  # Settings may change the control's options and the mask, and no more.
        builder = make_builder(settings, source, example=example)
        if not (builder.layout().fits(source) or may_widen):
            raise KitError(
                f"{owner} was trained on {source}, not {builder.layout()}. Undo any edit of its code, "
                "and leave out --observation, its options, --features and --control. Or train it anew."
            )
        for old, new in product(
            source.code_names(), set(builder.layout().code_names()) - set(source.code_names())
        ):
            if is_pinned(old) and short_name(old) == short_name(new):
                warn_once(f"{owner} was trained with {old}, and is given {new} in its place.")
        return builder
    if source is EntryPolicy:
        is_given = names_code(with_colon(settings.observation or ""))
        observation = settings.observation if is_given else WHOLE_ENV
        _refuse_others(owner, settings, {"observation": observation})
        return make_builder(BuilderSettings(observation=observation, control=EveryStep.name))
    if issubclass(source, Rule):
        own = make_builder(default=source.observation)
        options = [*own.control.option_names, *["mask"] * (own.control.name != EveryStep.name)]
        options += ["control"] * (split_version(settings.control or "")[0] == own.control.name)
        used = {name: getattr(settings, name) for name in options}
        _refuse_others(owner, settings, used | {"observation": own.name})
    elif planners := {settings.observation, settings.control} & set(PLANNERS_OWN):
        raise KitError(f"{planners.pop()} is the planner's own. Choose another, or leave the flag out.")
    return make_builder(settings, default=plain_value(source.observation), example=example)


def _refuse_others(owner: object, settings: BuilderSettings, used: dict[str, Any]) -> None:
    given = BuilderSettings.own(settings.plain())
    if unused := [option for option, value in given.items() if used.get(option) != value]:
        flags = ", ".join(map(flag, unused))
        raise UnusableFlags(f"{owner} has a builder of its own, and cannot use {flags}. Drop that.", unused)


def _by_size(sizes: Sizes, owner: object, settings: BuilderSettings, example: Case | None) -> Builder:
    """Such files come from the starter kit, or from a user's loop on a stock environment."""
    control = settings.control or {3: "signals", 5: "five-actions"}.get(sizes.actions)
    name = settings.observation or (
        "tree" if settings.max_depth else "neighbours" if settings.neighbours else ""
    )
    is_older = control == "signals" and sizes.signals_version
    candidates = []
    for own in [name] if name else ["route", "neighbours"] * (control == "signals") + ["tree"]:
        if own in ("route", "neighbours"):  # The size tells their versions apart.
            candidates += [settings.replace(observation=f"{own}-v{n}", control=control) for n in (1, 2)]
        else:
            versioned = settings.replace(
                observation=f"tree-v{sizes.tree_version}" if own == "tree" else own,
                control=f"signals-v{sizes.signals_version}" if is_older else control,
            )
            candidates += [versioned] if name else [versioned.replace(max_depth=n) for n in (1, 2, 3)]
    builders = [make_builder(candidate, example=example) for candidate in candidates]
    for builder in builders:
        if (builder.size, builder.action_count) == sizes[:2]:
            if not settings.observation:
                logger.warning(f"{owner} names no observation. By its size it is {builder.layout()}.")
            return builder
    raise KitError(
        f"{owner} takes {sizes.size} values and has {sizes.actions} actions, which does not fit "
        f"{' or '.join(str(builder.layout()) for builder in builders)}. Name its builder with --observation."
    )
