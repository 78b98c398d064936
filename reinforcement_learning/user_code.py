"""Finding a user's class from its `module:Class` name."""

import importlib
import sys
from pathlib import Path

from reinforcement_learning.errors import KitError, first_line, suggestion


def import_class(name: str, base: type) -> type:
    module_name, _, class_name = name.partition(":")
    # A console script does not search the working folder by itself.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError, ValueError, TypeError) as error:
        raise KitError(
            f"Cannot import {name} ({first_line(error)}). Write module:Class, without .py, "
            "and run from the module's folder or put that on PYTHONPATH."
        ) from error
    found = getattr(module, class_name, None)
    if found is None:
        raise KitError(f"{module_name} has no class {class_name!r}.{suggestion(class_name, dir(module))}")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise KitError(f"{name} must be a subclass of {base.__module__}.{base.__name__}.")
    return found
