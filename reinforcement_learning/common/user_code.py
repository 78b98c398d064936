"""Finding a user's class or function by `module:name` or `file.py:name`, and the files that it needs."""

import importlib.util
import inspect
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Any

from reinforcement_learning.common.cache import cache_folder
from reinforcement_learning.errors import KitError, first_line, suggestion

_DEFINED_HERE: dict[str, Any] = {}  # By name: what a script, a notebook or a function has defined.
MODULE_NAMES: dict[str, str] = {}  # Of the files that names have given. A bundle fills it in for its own.
_KIT = Path(__file__).resolve().parent.parent
_SYSTEM = ("/proc", "/sys", "/etc", "/usr/share", "/usr/lib")
_recorders: list[set[str]] = []


def names_code(name: str) -> bool:
    """Whether it has the form `module:name`, where a flag also takes the names of built-in things."""
    return ":" in name


def unpinned(name: str) -> str:
    """Without the digest that pins it to one version. Also of several, with commas between them."""
    return re.sub(r"(?:#\d+)?@[0-9a-f]{12}(?=,|$)", "", name)


def is_pinned(name: str) -> bool:
    return name != unpinned(name)


def short_name(name: str) -> str:
    """Without its module, which may have moved."""
    return unpinned(name).rpartition(":")[2]


def name_of(code: Any) -> str:
    name = f"{code.__module__}:{code.__qualname__}"
    if is_importable(name):
        return name
    # A factory's classes share a name, and so does one that a notebook has defined again.
    for numbered in chain([name], (f"{name}#{number}" for number in count(2))):
        if _DEFINED_HERE.setdefault(numbered, code) is code:
            break
    return numbered


def is_importable(name: str) -> bool:
    """By another process."""
    module, _, inner = name.rpartition(":")
    return module != "__main__" and "." not in inner


def import_named(name: str, kind: str) -> Any:
    if name in _DEFINED_HERE:
        return _DEFINED_HERE[name]
    place, _, inner = name.rpartition(":")
    search_working_folder()
    if place.endswith(".py") and place not in MODULE_NAMES:
        MODULE_NAMES[place] = _module_at(Path(place))
    module_name = module_of(name)
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError, ValueError, TypeError) as error:
        _refuse_clash(name)
        raise KitError(
            f"Cannot import {name} ({first_line(error)}). Write module:{kind} or path/to/file.py:{kind}, "
            "and install what it imports."
        ) from error
    if hasattr(module, inner):
        return getattr(module, inner)
    _refuse_clash(name)
    if not is_importable(name):
        raise KitError(
            f"{name} exists only in the script or notebook that defined it. "
            "Use it there, or put it at the top level of a module."
        )
    raise KitError(f"{module_name} has no {kind.lower()} {inner!r}.{suggestion(inner, dir(module))}")


def module_of(name: str) -> str:
    place = name.rpartition(":")[0]
    return MODULE_NAMES.get(place, place)


def has_namesake(folder: Path) -> bool:
    """Whether it holds another package with the kit's name, as every starter kit does."""
    return (folder / _KIT.name).is_dir() and (folder / _KIT.name).resolve() != _KIT


def search_working_folder() -> None:
    """A console script does not by itself."""
    _search(Path.cwd())


def _search(folder: Path) -> None:
    """Before the installed packages, as under `python -m`. Only the script's own folder comes sooner."""
    first = 0 if sys.flags.safe_path else 1
    if str(folder) not in sys.path[: first + 1]:
        sys.path[first:] = [str(folder), *(place for place in sys.path[first:] if place != str(folder))]


def _module_at(path: Path) -> str:
    """Make the file importable, with its neighbours, and return its module's name."""
    if not path.is_file():
        raise KitError(f"{path} does not exist. Check the path, which counts from {Path.cwd()}.")
    file = path.resolve()
    root = next(up for up in file.parents if not (up / "__init__.py").exists())
    _search(root)
    if str(file.parent) not in sys.path:  # Last, as a package's modules may be named like Python's own.
        sys.path.append(str(file.parent))
    importlib.invalidate_caches()
    # The later names are for a file whose first name is taken.
    for start in dict.fromkeys([root, file.parent, *(up for up in file.parents if up == Path.cwd())]):
        module = ".".join(file.relative_to(start).with_suffix("").parts)
        with suppress(ImportError, ValueError):
            if (found := importlib.util.find_spec(module)) and Path(str(found.origin)).resolve() == file:
                return module
    raise KitError(f"Another module already has the name of {path}. Rename that file.")


def _refuse_clash(name: str) -> None:
    place = name.rpartition(":")[0]
    if _KIT.name in (*Path(place).parts[:-1], place.partition(".")[0]) and has_namesake(Path.cwd()):
        raise KitError(
            f"This folder's package {_KIT.name} has the same name as the kit's own. Rename it, also where "
            "your code imports from it."
        )


def construct_plainly(kind: type, name: str) -> Any:
    """As flatland-rl's runners do."""
    try:
        inspect.signature(kind).bind()
    except TypeError as error:
        raise KitError(
            f"{name} must be constructible without arguments ({error}). Write a subclass that gives them."
        ) from error
    return kind()


def listed_names(text: str | None) -> list[str]:
    """Of a flag that takes several, with commas between them."""
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def module_files(modules: Iterable[str]) -> dict[Path, Path]:
    """The sources of those that are the user's, by their paths from where they are imported."""
    files = {}
    for name in modules:
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        # Thousands are of libraries, and resolving their paths would take seconds.
        is_candidate = file and file.endswith(".py") and not file.startswith(_libraries())
        if is_candidate and is_users_file(source := Path(str(file)).resolve()):
            inner = Path(*name.split("."))
            files[inner / source.name if source.name == "__init__.py" else inner.with_suffix(".py")] = source
    return files


@contextmanager
def data_files() -> Iterator[list[Path]]:
    """On leaving, the list holds the user's files that Python has opened for reading, such as weights."""
    _listen()
    found: list[Path] = []
    _recorders.append(set())
    try:
        yield found
    finally:
        paths = {Path(name).resolve() for name in _recorders.pop()}
    found += sorted(path for path in paths if path.suffix not in (".py", ".pyc") and is_users_file(path))


@cache
def _listen() -> None:
    def note(event: str, arguments: tuple) -> None:
        if _recorders and event == "open" and isinstance(arguments[0], str | Path):
            for names in () if arguments[2] & (os.O_WRONLY | os.O_RDWR) else _recorders:
                names.add(os.path.abspath(arguments[0]))
        elif _recorders and event == "sqlite3.connect":
            _recorders[-1].add(os.path.abspath(str(arguments[0]).removeprefix("file:").partition("?")[0]))

    sys.addaudithook(note)


@cache
def _libraries() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), str(_KIT), *_SYSTEM]
    return tuple(
        os.path.join(form(folder), "") for folder in folders for form in (os.path.abspath, os.path.realpath)
    )


def is_users_file(path: Path) -> bool:
    is_library = str(path).startswith(_libraries()) or path.is_relative_to(cache_folder().resolve())
    is_library |= path.parent == Path(sysconfig.get_path("scripts")).resolve()
    is_metadata = path.parent.suffix in (".egg-info", ".dist-info")
    return path.is_file() and not (is_library or is_metadata or "site-packages" in path.parts)


def with_colon(name: str) -> str:
    """`package.module.Class`, as flatland-rl's runners take it, becomes `package.module:Class`."""
    module, _, inner = name.rpartition(".")
    if not (module and all(map(str.isidentifier, name.split(".")))) or Path(name).exists():
        return name
    search_working_folder()
    with suppress(ImportError, ValueError):
        if importlib.util.find_spec(module) and inner not in ("pt", "pth", "onnx"):
            return f"{module}:{inner}"
    return name
