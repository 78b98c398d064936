"""Networks by name, and the flags that their constructors' arguments become."""

import inspect
import re
from dataclasses import field
from typing import Any

from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.user_code import import_class

NETWORKS = {"mlp": None, "attention": "reinforcement_learning.learners.encoders.attention:Attention"}


def network_class(name: str) -> type | None:
    """None for `mlp`, whose heads read the observation itself."""
    if name not in NETWORKS and ":" not in name:
        raise KitError(
            f"Unknown network {name!r}.{suggestion(name, NETWORKS)} Choose {', '.join(NETWORKS)} or "
            "module:Class."
        )
    if (path := NETWORKS.get(name, name)) is None:
        return None
    from torch import nn

    return import_class(path, nn.Module)


def flag_fields(network: type | None) -> list[tuple[str, type, Any]]:
    """As `make_dataclass` takes them. A line `name: text` in the class's docstring is that flag's help."""
    if network is None:
        return []
    parameters = list(inspect.signature(network).parameters.values())
    if not parameters:
        raise KitError(
            f"{network.__name__} must take the shapes of the observation's parts as its first argument."
        )
    fields = []
    for parameter in parameters[1:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if type(parameter.default) not in (bool, int, float, str):
            raise KitError(
                f"The argument {parameter.name!r} of {network.__name__} cannot become a flag. "
                "Give it a number, a text or a truth value as its default."
            )
        described = re.search(rf"^\s*{parameter.name}: (.+)", network.__doc__ or "", re.MULTILINE)
        text = described[1] if described else f"An argument of {network.__name__}."
        kind = float if parameter.annotation in (float, "float") else type(parameter.default)
        fields.append((parameter.name, kind, field(default=parameter.default, metadata={"help": text})))
    return fields
