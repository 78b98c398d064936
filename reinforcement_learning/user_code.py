"""Finding a user's class or function from its `module:name`, and that name from the thing itself."""

import importlib
import sys
from itertools import chain, count
from pathlib import Path
from typing import Any

from reinforcement_learning.errors import KitError, first_line, suggestion

_DEFINED_HERE: dict[str, Any] = {}  # By name: what a script, a notebook or a function has defined.


def name_of(code: Any) -> str:
    name = f"{code.__module__}:{code.__qualname__}"
    if is_importable(name):
        return name
    # A factory's functions share a name, and so does one that a notebook has defined again.
    for numbered in chain([name], (f"{name}#{number}" for number in count(2))):
        if _DEFINED_HERE.setdefault(numbered, code) is code:
            break
    return numbered


def is_importable(name: str) -> bool:
    """By another process."""
    module, _, inner = name.partition(":")
    return module != "__main__" and "." not in inner


def importable_name_of(kind: type) -> str | None:
    """A script counts as a module only if importing it would not run it again."""
    name = name_of(kind)
    script = getattr(sys.modules["__main__"], "__file__", None)
    if kind.__module__ == "__main__" and script and b"__name__" in Path(script).read_bytes():
        name = f"{Path(script).stem}:{kind.__qualname__}"
    return name if is_importable(name) else None


def import_named(name: str, kind: str) -> Any:
    if name in _DEFINED_HERE:
        return _DEFINED_HERE[name]
    module_name, _, inner = name.partition(":")
    # A console script does not search the working folder by itself.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError, ValueError, TypeError) as error:
        raise KitError(
            f"Cannot import {name} ({first_line(error)}). Write module:{kind}, without .py, "
            "and run from the module's folder or put that on PYTHONPATH."
        ) from error
    if hasattr(module, inner):
        return getattr(module, inner)
    if not is_importable(name):
        raise KitError(
            f"{name} exists only in the script or notebook that defined it. "
            "Use it there, or move it to the top level of a module and train from that."
        )
    raise KitError(f"{module_name} has no {kind.lower()} {inner!r}.{suggestion(inner, dir(module))}")


def import_class(name: str, base: type) -> type:
    found = import_named(name, "Class")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise KitError(f"{name} must be a subclass of {base.__module__}.{base.__name__}.")
    return found


def listed_names(text: str | None) -> list[str]:
    """Of a flag that takes several, with commas between them."""
    return [name.strip() for name in (text or "").split(",") if name.strip()]
