"""Making a builder, from settings and from the layout that a checkpoint stores."""

import inspect
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import Field

from reinforcement_learning.common.kept_code import import_code, is_kernel, pinned
from reinforcement_learning.common.settings import Count, PositiveCount, Settings, flag
from reinforcement_learning.common.user_code import listed_names, names_code, short_name, unpinned, with_colon
from reinforcement_learning.control.base import Control
from reinforcement_learning.control.decision_points import DecisionPoints, FirstDecisionPoints
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.control.five_actions import EveryStep, FiveActions
from reinforcement_learning.control.signals.control import FirstSignals, Signals
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.builder import Builder, RouteObservation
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
    control: str | None = None
    """Who is asked: signals, decision-points, five-actions or dispatch. By default the observation's."""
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
    name, version = split_version(
        with_colon(settings.observation or "")
        or (layout.observation if layout else _implied(settings, default))
    )
    # Widening from route to neighbours keeps the version.
    names = {short_name(name), short_name(layout.observation if layout else "")}
    if layout and (len(names) == 1 or names == {Route.name, Neighbours.name}):
        version = version or layout.version
    options = layout.options if layout and layout.observation == name else {}
    builder = _with_observation(name, version, settings, options, shapes)

    control, version = split_version(
        settings.control or (layout.control if layout else builder.observation.default_control)
    )
    stored = layout if layout and layout.control == control else None
    version = version or (stored.control_version if stored else None)
    if control == Signals.name and isinstance(builder.observation, FirstRoute):
        version = version or builder.observation.version
    kind = _find(CONTROLS, "control", control, version)
    builder.use_control(kind(**_options(kind, settings, stored.control_options if stored else {})))
    added = layout.features if layout and settings.features is None else listed_names(settings.features)
    builder.use_features([*builder.layout().features, *added], shapes)

    builder.use_mask(layout.mask if layout and settings.mask is None else settings.mask)

    used = {"observation", "control", "features", "mask", *kind.option_names}
    used.update(() if names_code(name) else builder.observation.option_names)
    for unused in sorted(BuilderSettings.own(settings.plain()).keys() - used):
        raise KitError(
            f"{flag(unused)} does nothing for {unpinned(name)} under {kind.name}. {_way_out(unused)}"
        )
    return builder


def split_version(name: str) -> tuple[str, int | None]:
    """`route-v1` names an earlier version of `route`."""
    match = re.fullmatch(r"([a-z-]+)-v([1-9]\d{0,3})", name)
    return (match[1], int(match[2])) if match else (name, None)


def _implied(settings: BuilderSettings, default: str) -> str:
    if settings.max_depth is not None and split_version(default)[0] != Tree.name:
        return Tree.name
    if settings.neighbours and split_version(default)[0] != Neighbours.name:
        return Neighbours.name
    return DispatchObservation.name if (settings.control, default) == (Dispatch.name, Route.name) else default


def _with_observation(
    name: str, version: int | None, settings: BuilderSettings, options: dict[str, Any], shapes: Shapes
) -> Builder:
    if not names_code(name):
        kind = _find(OBSERVATIONS, "observation", name, version)
        observation = kind(**_options(kind, settings, options))
    elif settings.control == EveryStep.name:  # For an entry on flatland-rl's interface.
        new_builder(name)  # Refuses one that cannot be made.
        observation = Raw(name)
    elif _is_meant_as_kernel(import_code(name, "Class")):
        observation = KernelObservation(pinned(name, classes=False))
    elif isinstance(builder := new_builder(name := pinned(name)), Builder):
        if version and isinstance(builder, RouteObservation):  # That of a stored layout.
            builder.use_version(version)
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
    return needs or is_kernel(code)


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
    for what, table in (("observation", OBSERVATIONS), ("control", CONTROLS)):
        for kind in table:
            if option in kind.option_names:
                return f"Leave it out, or use --{what} {kind.name}."
    return "Leave it out."
