"""Python signatures from the settings models, so that an argument is described once, like its flag.

`takes` gives a function its signature at run time, for `help` and notebooks. Editors and type checkers read
`__init__.pyi`, which utils/write_stub.py writes from the same signatures.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

from pydantic.fields import FieldInfo

from reinforcement_learning.common.settings import Settings, kind_of
from reinforcement_learning.errors import KitError

Function = TypeVar("Function", bound=Callable[..., Any])

_PLAIN_TYPES = {bool: "bool", int: "int", float: "float", str: "str", Path: "str | Path"}
# Where a flag takes names, Python also takes the things themselves, and lists.
_WIDER_TYPES = {
    **dict.fromkeys(("policy", "network", "rewards"), "str | type"),
    **dict.fromkeys(("load_policy", "teacher"), "str | Path | type"),
    **dict.fromkeys(("tests", "evaluation_tests", "layer_sizes"), "str | int | Sequence[int]"),
    **dict.fromkeys(("features", "reward_terms"), "str | Callable | Sequence[str | Callable]"),
    **dict.fromkeys(("group_by", "worker_device"), "str | Sequence[str]"),
    "include": "str | Path | Sequence[str | Path]",
    "observation": "str | Callable | ObservationBuilder",
    "mask": "str | Callable",
    "size": "str | int",
}


def takes(*models: type[Settings], without: Collection[str] = ()) -> Callable[[Function], Function]:
    """For a function whose `**flags` are the fields of these models."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any, **flags: Any) -> Any:
            try:
                return function(*arguments, **flags)
            except KitError as error:
                name = function.__qualname__.removesuffix(".__init__")
                error.args = (_spelled_for_python(str(error), name),)
                raise

        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        fields = _fields_of(models, {*without, *signature.parameters})
        added = [_parameter(name, same) for name, same in fields.items()]
        call.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        lines = "\n".join(_description(name, same) for name, same in fields.items())
        call.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:\n{lines}\n"
        return cast(Function, call)

    return decorate


def _spelled_for_python(message: str, function: str) -> str:
    """Messages name flags. Here `--plays 8` becomes `plays=8`, except in a command that is quoted."""
    text, *command = re.split(r"(?=flatland-kit [a-z]+ )|(?=make train)", message, maxsplit=1)
    text = text.replace("See --help", f"See help({function})").replace("Unknown option", "Unknown argument")
    text = re.sub(r"(?<![^ '])--([a-z][a-z-]*)(?: (\d+|True|False)\b)?", _as_argument, text)
    return text + "".join(command)


def _as_argument(flag: re.Match) -> str:
    return flag[1].replace("-", "_") + (f"={flag[2]}" if flag[2] else "")


def _fields_of(models: tuple[type[Settings], ...], without: set[str]) -> dict[str, list[FieldInfo]]:
    """Several learners may each have a field of one name."""
    fields: dict[str, list[FieldInfo]] = {}
    for model in models:
        for name, field in model.flags().items():
            fields.setdefault(name, []).append(field)
    return {name: same for name, same in fields.items() if name not in without}


def _parameter(name: str, same: list[FieldInfo]) -> inspect.Parameter:
    """None always means that it is not given, as many defaults follow other settings."""
    kind = kind_of(same[0])
    text = _WIDER_TYPES.get(name) or _PLAIN_TYPES.get(kind) or f"Literal{list(get_args(kind))}"
    if same[0].is_required():
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=text)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=f"{text} | None")


def _description(name: str, same: list[FieldInfo]) -> str:
    defaults = {field.default for field in same if not field.is_required()} - {None}
    default = f" Default: {defaults.pop()!r}." if len(defaults) == 1 else ""
    text = f"{name}: {same[0].description}{default}"
    return textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
