"""The constructors of users' policies and networks: their arguments as flags, and calling them."""

import inspect
import re
from collections.abc import Collection
from functools import cache
from typing import Annotated, Any, get_origin

from pydantic import Field, create_model

from reinforcement_learning.common.settings import Settings
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.scenarios.env_files import MOST_TRAINS

# What the kit itself gives a policy's constructor.
OFFERED = ("state_size", "action_size", "in_parameters", "evaluation_mode", "num_agents", "parts")


def construct_policy(
    kind: type, layout: Layout, config: Any, arguments: dict[str, Any], evaluation_mode: bool
) -> Any:
    values = layout.size, layout.actions, config, evaluation_mode, MOST_TRAINS, layout.parts
    offered = dict(zip(OFFERED, values, strict=True), departure_feature=layout.departure_feature) | arguments
    for name, parameter in parameters_of(kind).items():
        if name not in offered and parameter.default is parameter.empty:
            raise KitError(
                f"{kind.__name__} needs an argument {name!r}. Give it a default, or use these names: "
                f"{', '.join(OFFERED)}."
            )
    return kind(**{name: offered[name] for name in parameters_of(kind) if name in offered})


def constructor_settings(kind: type, taken: Collection[str] = ()) -> type[Settings]:
    return settings_for(kind, tuple(name for name in parameters_of(kind) if name not in (*OFFERED, *taken)))


def parameters_of(kind: type) -> dict[str, inspect.Parameter]:
    """With its parents' as far as it passes `**kwargs` on."""
    found: dict[str, inspect.Parameter] = {}
    for own in (own for own in kind.__mro__[:-1] if "__init__" in vars(own)):
        _, *parameters = inspect.signature(vars(own)["__init__"]).parameters.values()
        found = {each.name: each for each in parameters if not is_variable(each)} | found
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    return found


def is_variable(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


@cache
def settings_for(kind: type, names: tuple[str, ...]) -> type[Settings]:
    """A flag for each of these arguments whose default is a number, a text or a truth value."""
    fields: dict[str, Any] = {}
    for name, parameter in parameters_of(kind).items():
        if name in names and type(parameter.default) in (bool, int, float, str) and not name.startswith("_"):
            takes: Any = float if parameter.annotation in (float, "float") else type(parameter.default)
            if get_origin(parameter.annotation) is Annotated:  # It carries limits.
                takes = parameter.annotation
            described = re.search(rf"^\s*{name}: (.+)", kind.__doc__ or "", re.MULTILINE)
            text = described[1] if described else f"An argument of {kind.__name__}."
            fields[name] = takes, Field(default=parameter.default, description=text)
    return create_model(kind.__name__, __base__=Settings, **fields)
