"""Builders by name."""

from typing import Any

from flatland.core.env_observation_builder import ObservationBuilder

from reinforcement_learning.errors import KitError
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.plain import PlainObservation
from reinforcement_learning.observations.route import RouteObservation
from reinforcement_learning.observations.state import StateObservation
from reinforcement_learning.observations.tree import TreeObservation
from reinforcement_learning.user_code import import_class


def new_builder(name: str, max_depth: int | None = None) -> Builder:
    if name == "tree":
        return TreeObservation(2 if max_depth is None else max_depth)
    if max_depth is not None:
        raise KitError(f"--max-depth is for the tree observation, not {name!r}. Add --observation tree.")
    if name == "route":
        return RouteObservation()
    if name == "state":
        return StateObservation()
    if ":" not in name:
        raise KitError(f"Unknown observation {name!r}. Choose route, tree or module:Class.")
    builder_class = import_class(name, ObservationBuilder)
    if not issubclass(builder_class, Builder):
        return PlainObservation(name, builder_class)
    builder = builder_class()
    builder.name = name
    return builder


def builder_for(
    layout: dict[str, Any], owner: str, name: str | None = None, max_depth: int | None = None
) -> Builder:
    """The builder that `owner` was trained with. Asking for any other is an error."""
    if max_depth is None and name in (None, layout["name"]):
        max_depth = layout.get("max_depth")
    builder = new_builder(name or layout["name"], max_depth)
    if builder.layout() != layout:
        raise KitError(
            f"{owner} was trained on {describe_layout(layout)}, not {describe_layout(builder.layout())}. "
            "Leave out --observation and --max-depth, or train it anew."
        )
    return builder


def describe_layout(layout: dict[str, Any]) -> str:
    depth = f" of depth {layout['max_depth']}" if "max_depth" in layout else ""
    return f"{layout['name']}{depth} ({layout['size']} values, layout version {layout['version']})"
