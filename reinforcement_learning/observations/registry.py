"""Builders from flags, and from the layouts that checkpoints store."""

from collections.abc import Sequence
from typing import Any, TypeVar

from flatland.core.env_observation_builder import ObservationBuilder

from reinforcement_learning.control.base import Control
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.control.five_actions import EveryStep, FiveActions
from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.dispatch import DispatchObservation
from reinforcement_learning.observations.flags import BuilderFlags
from reinforcement_learning.observations.neighbours import Neighbours
from reinforcement_learning.observations.plain import Plain
from reinforcement_learning.observations.route import Route
from reinforcement_learning.observations.state import State
from reinforcement_learning.observations.tree import Tree
from reinforcement_learning.settings import flag
from reinforcement_learning.user_code import import_class, listed_names

# A new version goes in beside the old one, which existing checkpoints go on using.
OBSERVATIONS: list[type[Observation]] = [Route, Neighbours, Tree, DispatchObservation, State]
CONTROLS: list[type[Control]] = [Signals, FiveActions, Dispatch, EveryStep]
PLANNERS_OWN = (State.name, EveryStep.name)

Kind = TypeVar("Kind", type[Observation], type[Control])


def new_builder(flags: BuilderFlags, default: str = "route") -> Builder:
    """With the newest versions."""
    default = (
        DispatchObservation.name if flags.control == Dispatch.name and default == Route.name else default
    )
    implied = "tree" if flags.max_depth is not None else "neighbours" if flags.neighbours else default
    return build(flags, {"name": flags.observation or implied})


def builder_for(layout: dict[str, Any], owner: str, flags: BuilderFlags | None = None) -> Builder:
    """The builder that `owner` was trained with. Flags may change the control's options, and nothing else."""
    builder = build(flags or BuilderFlags(), layout)
    if not has_same_meaning(builder.layout(), layout):
        raise KitError(
            f"{owner} was trained on {describe_layout(layout)}, not {describe_layout(builder.layout())}. "
            "Leave out --observation, its options, --features and --control, or train it anew."
        )
    return builder


def describe_layout(layout: dict[str, Any]) -> str:
    depth = f" of depth {layout['max_depth']}" if "max_depth" in layout else ""
    control = f"{layout['control']['name']} (version {layout['control']['version']})"
    details = f"{layout['size']} values, layout version {layout['version']}"
    details += f", with {', '.join(layout['features'])}" if "features" in layout else ""
    return f"{layout['name']}{depth} ({details}) under {control}"


def has_same_meaning(*layouts: dict[str, Any]) -> bool:
    """The options of a control change no value's meaning."""
    one, other = ({**own, "control": (own["control"]["name"], own["control"]["version"])} for own in layouts)
    return one == other


def build(flags: BuilderFlags, stored: dict[str, Any]) -> Builder:
    """What the flags leave open is taken from `stored`, a layout or a part of one."""
    name = flags.observation or stored["name"]
    own = stored if name == stored["name"] else {}
    builder: Builder | None = None
    if ":" not in name:
        kind = _find(OBSERVATIONS, "observation", name, own.get("version"))
        observation = kind(**_options(kind, flags, own))
    elif issubclass(builder_class := import_class(name, ObservationBuilder), Builder):
        builder = builder_class()  # type: ignore[call-arg]
        builder.name, observation = name, builder.observation
        _refuse_unused_hooks(builder)
    else:
        observation = Plain(name, builder_class)

    own = stored.get("control", {})
    control_name = flags.control or own.get("name") or observation.default_control
    own = own if control_name == own.get("name") else {}
    control_kind = _find(CONTROLS, "control", control_name, own.get("version"))
    control = control_kind(**_options(control_kind, flags, own.get("options", {})))

    used = {
        "observation",
        "control",
        "features",
        *control.option_names,
        *(() if builder else observation.option_names),
    }
    for unused in BuilderFlags.names():
        if unused not in used and getattr(flags, unused) is not None:
            raise KitError(f"{flag(unused)} does nothing for {name} under {control.name}. {_way_out(unused)}")
    builder = builder or Builder(control, observation)
    builder.use_control(control)
    own_features = [feature.name for feature in builder.own_features]
    others = stored.get("features", []) if flags.features is None else listed_names(flags.features)
    builder.use_features(list(dict.fromkeys([*own_features, *others])))
    return builder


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
        raise KitError(f"There is no version {version} of the {what} {name}. Upgrade flatland-kit.")
    return versions[version or max(versions)]


def _options(kind: Kind, flags: BuilderFlags, stored: dict[str, Any]) -> dict[str, Any]:
    values = stored | flags.plain()
    return {name: values[name] for name in kind.option_names if name in values}


def _way_out(option: str) -> str:
    for what, table in (("observation", OBSERVATIONS), ("control", CONTROLS)):
        for kind in table:
            if option in kind.option_names:
                return f"Leave it out, or use --{what} {kind.name}."
    return "Leave it out."
