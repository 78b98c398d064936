"""Making a builder, from settings and from the layout that a checkpoint stores."""

import inspect
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import Field

from reinforcement_learning.common.settings import Count, PositiveCount, Settings, flag
from reinforcement_learning.common.user_code import (
    import_named,
    listed_names,
    names_code,
    with_colon,
)
from reinforcement_learning.control.base import Control
from reinforcement_learning.control.decision_points import DecisionPoints, FirstDecisionPoints
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.control.five_actions import EveryStep, FiveActions
from reinforcement_learning.control.signals.control import FirstSignals, Signals
from reinforcement_learning.errors import KitError, logger, suggestion
from reinforcement_learning.formats.layout import Layout, Sizes
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.dispatch import DispatchObservation
from reinforcement_learning.observations.neighbours import FirstNeighbours, Neighbours
from reinforcement_learning.observations.own_kernels import KernelObservation
from reinforcement_learning.observations.plain import Plain, Raw, State, new_builder
from reinforcement_learning.observations.route import FirstRoute, Route
from reinforcement_learning.observations.shapes import Shapes
from reinforcement_learning.observations.tree import StarterKitTree, StockTree, Tree
from reinforcement_learning.scenarios.sources import Case

# A new version goes in beside the old one, which existing checkpoints go on using.
OBSERVATIONS: list[type[Observation]] = [
    FirstRoute,
    Route,
    FirstNeighbours,
    Neighbours,
    StockTree,
    StarterKitTree,
    Tree,
    DispatchObservation,
    State,
]
CONTROLS: list[type[Control]] = [
    FirstSignals,
    Signals,
    FirstDecisionPoints,
    DecisionPoints,
    FiveActions,
    Dispatch,
    EveryStep,
]
PLANNERS_OWN = (State.name, EveryStep.name)
_VERSION_FLAGS = {Tree.name: "tree_version", Route.name: "route_version", Neighbours.name: "route_version"}
Kind = TypeVar("Kind", type[Observation], type[Control])


class BuilderSettings(Settings):
    """None means: as the checkpoint has it, or else the default."""

    observation: str | None = None
    """What a train sees: route (the default), neighbours, tree, dispatch, or your own as module:name."""
    features: str | None = None
    """Kernels of your own whose values it sees too, as module:function, with commas between them."""
    mask: str | None = None
    """A kernel of your own that forbids actions, as module:function. An empty one removes a checkpoint's."""
    neighbours: PositiveCount | None = Field(default=None, le=64)
    """How many other trains the observation neighbours describes. By default 6."""
    max_depth: Count | None = None
    """Depth of the tree observation: 1, 2 (the default) or 3."""
    tree_version: PositiveCount | None = None
    """1 has flatland-rl's values, 2 adds potential conflicts, and 3 (the default) the train's timetable."""
    route_version: PositiveCount | None = None
    """Of route and neighbours. 2 (the default) adds values on waiting trains and circles to those of 1."""
    control: str | None = None
    """Who is asked: signals, decision-points, five-actions or dispatch. By default the observation's."""
    signals_version: PositiveCount | None = None
    """Of signals and decision-points. By default that of route, and 2 for other observations."""
    trap_mask: bool | None = None
    """At decision points: forbid a branch on which every way meets an oncoming train. By default on."""
    standoff_mask: bool | None = None
    """At decision points: forbid a move that leaves two trains no way round each other. By default on."""
    order_mask: bool | None = None
    """At decision points: forbid a move that closes a circle of waiting trains. By default on."""
    ask_when_clear: bool | None = None
    """At decision points: also ask a train that has nothing in its way. By default off."""
    congestion_costs: bool | None = None
    """At decision points: choose the best branch with regard to other trains. By default on."""
    hold_steps: PositiveCount | None = None
    """At decision points: how long a hold lasts on the map. By default 3."""
    hold_steps_off_map: PositiveCount | None = None
    """At decision points: how long a hold lasts before departure. By default 8."""


def make_builder(
    settings: BuilderSettings | None = None,
    layout: Layout | None = None,
    default: str = Route.name,
    example: Case | None = None,
) -> Builder:
    """What the settings leave open is as in `layout`. Without one, it is the newest of `default`.

    Users' code is tried on the episode `example`, for its size.
    """
    settings, shapes = settings or BuilderSettings(), Shapes(example, layout.shapes if layout else None)
    name = with_colon(settings.observation or "") or (
        layout.observation if layout else _implied_observation(settings, default)
    )
    if layout and {name, layout.observation} == {Route.name, Neighbours.name}:  # Widening keeps the version.
        settings = settings.replace(route_version=settings.route_version or layout.version)
    builder = _with_observation(
        name, settings, layout if layout and layout.observation == name else None, shapes
    )

    control_name = settings.control or (layout.control if layout else builder.observation.default_control)
    stored = layout if layout and layout.control == control_name else None
    version = stored.control_version if stored else None
    if has_signals := control_name in (Signals.name, DecisionPoints.name):
        is_route = isinstance(builder.observation, FirstRoute)
        version = settings.signals_version or version or (builder.observation.version if is_route else None)
    kind = _find(CONTROLS, "control", control_name, version)
    builder.use_control(kind(**_options(kind, settings, stored.control_options if stored else {})))

    added = layout.features if layout and settings.features is None else listed_names(settings.features)
    builder.use_features(list(dict.fromkeys([*builder.layout().features, *added])), shapes)

    builder.use_mask(layout.mask if layout and settings.mask is None else settings.mask)

    used = {"observation", "control", "features", "mask", *kind.option_names}
    used.update([_VERSION_FLAGS.get(name, ""), *["signals_version"] * has_signals])
    used.update(() if names_code(name) else builder.observation.option_names)
    for unused in sorted(BuilderSettings.own(settings.plain()).keys() - used):
        raise KitError(f"{flag(unused)} does nothing for {name} under {kind.name}. {_way_out(unused)}")
    return builder


def _implied_observation(settings: BuilderSettings, default: str) -> str:
    if settings.max_depth is not None or settings.tree_version:
        return Tree.name
    if settings.neighbours:
        return Neighbours.name
    return DispatchObservation.name if (settings.control, default) == (Dispatch.name, Route.name) else default


def _with_observation(name: str, settings: BuilderSettings, stored: Layout | None, shapes: Shapes) -> Builder:
    if not names_code(name):
        version = getattr(settings, _VERSION_FLAGS.get(name, ""), None)
        kind = _find(OBSERVATIONS, "observation", name, version or (stored.version if stored else None))
        observation = kind(**_options(kind, settings, stored.options if stored else {}))
    elif settings.control == EveryStep.name:  # For an entry on flatland-rl's interface.
        new_builder(name)  # Refuses one that cannot be made.
        observation = Raw(name)
    elif _is_meant_as_kernel(import_named(name, "Class")):
        observation = KernelObservation(name)
    elif isinstance(builder := new_builder(name), Builder):
        builder.name = name
        _refuse_unused_hooks(builder)
        return builder
    else:
        observation = Plain(name, shapes)
    return Builder(_find(CONTROLS, "control", observation.default_control, None)(), observation, shapes)


def _is_meant_as_kernel(code: Any) -> bool:
    """Even if it lacks its @kernel. A function that makes a builder needs no arguments."""
    if not callable(code) or isinstance(code, type):
        return False
    parameters = inspect.signature(getattr(code, "py_func", code)).parameters.values()
    needs = any(own.default is own.empty and own.kind is own.POSITIONAL_OR_KEYWORD for own in parameters)
    return needs or hasattr(code, "is_kernel")


def stored_builder(
    stored: Layout | Sizes, owner: object, settings: BuilderSettings, example: Case | None = None
) -> Builder:
    """The builder that `owner` was trained with. Settings may change its control's options, and no more."""
    if isinstance(stored, Sizes):
        return _builder_by_size(stored, owner, settings, example)
    builder = make_builder(settings, stored, example=example)
    if builder.layout() != stored:
        raise KitError(
            f"{owner} was trained on {stored}, not {builder.layout()}. "
            "Undo any edit of its code, and leave out --observation, its options, --features and --control. "
            "Or train it anew."
        )
    return builder


def _builder_by_size(sizes: Sizes, owner: object, settings: BuilderSettings, example: Case | None) -> Builder:
    """Such files come from loops of users' own, which had neither decision-points nor the newest tree."""
    settings = settings.replace(
        control=settings.control or {3: Signals.name, 5: FiveActions.name}.get(sizes.actions)
    )
    candidates = [settings]
    if not (settings.observation or settings.max_depth or settings.neighbours):
        candidates = [settings, settings.replace(observation=Neighbours.name)] * (
            settings.control == Signals.name
        )
        candidates += [settings.replace(max_depth=depth) for depth in (1, 2, 3)]
    for index, candidate in enumerate(candidates):
        if candidate.observation == Tree.name or candidate.max_depth:
            candidates[index] = candidate.replace(tree_version=candidate.tree_version or sizes.tree_version)
    if settings.control == Signals.name:
        candidates = [own for candidate in candidates for own in _with_versions(candidate, sizes)]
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


def _with_versions(settings: BuilderSettings, sizes: Sizes) -> list[BuilderSettings]:
    """The size tells the versions of route apart. Beside other observations, the file's age must."""
    if (
        _VERSION_FLAGS.get(settings.observation or _implied_observation(settings, Route.name))
        != "route_version"
    ):
        return [settings.replace(signals_version=settings.signals_version or sizes.signals_version)]
    return [settings] if settings.route_version else [settings.replace(route_version=own) for own in (1, 2)]


def _refuse_unused_hooks(builder: Builder) -> None:
    for hook in ("get_many", "get"):
        if getattr(type(builder), hook) is not getattr(Builder, hook):
            raise KitError(
                f"{builder.name} overrides {hook}, which only a loop of your own calls. To add values, write "
                "each as a @kernel, and list those in the class attribute `features` or in --features."
            )


def _find(table: Sequence[Kind], what: str, name: str, version: int | None) -> Kind:
    versions = {kind.version: kind for kind in table if kind.name == name}
    if not versions:
        names = list(dict.fromkeys(kind.name for kind in table if kind.name not in PLANNERS_OWN))
        others = ", or module:Class" if what == "observation" else ""
        raise KitError(
            f"Unknown {what} {name!r}.{suggestion(name, names)} Choose {', '.join(names)}{others}."
        )
    if version is not None and version not in versions:
        raise KitError(
            f"There is no version {version} of the {what} {name}. Choose up to {max(versions)}, or upgrade "
            "flatland-kit."
        )
    return versions[version or max(versions)]


def _options(kind: Kind, settings: BuilderSettings, stored: dict[str, Any]) -> dict[str, Any]:
    values = stored | settings.plain()
    return {name: values[name] for name in kind.option_names if name in values}


def _way_out(option: str) -> str:
    option = "max_depth" if option == "tree_version" else option
    for what, table in (("observation", OBSERVATIONS), ("control", CONTROLS)):
        for kind in table:
            if option in kind.option_names:
                return f"Leave it out, or use --{what} {kind.name}."
    return "Leave it out."
