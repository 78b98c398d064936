"""Users' code as a value. A *pinned* name, such as mine:observe@3fa9c1d2e4b7, stands for one version of it.

`pinned` takes today's version, `write_code` puts copies beside a checkpoint, and `offer_code` says where
copies are. `import_code` then gives that version: from the user's files if those fit, and else from a copy.
"""

import importlib
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from reinforcement_learning.common.code_copies import KERNEL, digest_of, entry_of, trusted_copy, write_copy
from reinforcement_learning.common.module_copies import (
    CopiedModules,
    Files,
    bytecode_of,
    copy_of,
    places_of,
    run_text,
)
from reinforcement_learning.common.user_code import (
    import_named,
    is_importable,
    is_pinned,
    listed_names,
    module_files,
    module_of,
    name_of,
    names_code,
    search_working_folder,
    short_name,
    unpinned,
    with_colon,
)
from reinforcement_learning.errors import KitError, first_line, warn_once

SOURCES: dict[str, Files] = {}  # By pinned name, for this process and those that it starts.
_found: dict[str, Any] = {}  # By pinned name: the class or kernel.
_offers: dict[
    str, tuple[Path, bool]
] = {}  # By pinned name: the file that has named it, and if that is trusted.
_adopted: set[str] = set()
_copied: dict[Any, tuple[str, CopiedModules]] = {}  # By class, for those that come from a copy.


def is_kernel(code: Any) -> bool:
    return hasattr(code, "frozen_source")


def names_kernel(name: str) -> bool:
    return KERNEL in SOURCES.get(name, ())


def travels(name: str) -> bool:
    """Whether another process can have it."""
    return is_importable(name) if not is_pinned(name) else name in SOURCES


def name_for(code: Any) -> str:
    """Of a class, or of a kernel as it is now."""
    if is_kernel(code):
        return _pin(f"{code.__module__}:{code.__qualname__}", code)
    return _copied[code][0] if code in _copied else name_of(code)


def pinned(name: str, classes: bool = True) -> str:
    """Any other name stays as it is, such as that of a library's class."""
    if not names_code(name):
        return name
    code = import_code(name)
    return _pin(name, code) if not is_pinned(name) and (classes or is_kernel(code)) else name


def pinned_list(names: str, classes: bool = True) -> str:
    """With commas between them."""
    return ",".join(pinned(with_colon(name), classes) for name in listed_names(names))


def _pin(name: str, code: Any) -> str:
    name, files, digest = _version_of(name, code)
    if not digest:
        return name
    name = f"{name}@{digest[:12]}"
    if files:
        SOURCES[name] = files
    elif is_importable(name):
        warn_once(
            f"A file of {unpinned(name)} has changed since it was imported, so no copy is kept. Reload it."
        )
    _found[name] = _from_copy(name) if is_kernel(code) else code
    return name


def _version_of(name: str, code: Any) -> tuple[str, Files | None, str | None]:
    """Its name for other programs, its sources if those can be had, and its digest if it is the user's."""
    if is_kernel(code):
        return name, (files := {KERNEL: code.frozen_source()}), digest_of(files)
    place, inner = module_of(name), name.rpartition(":")[2]
    module = sys.modules.get(place) or sys.modules.get(getattr(code, "__module__", ""))
    script = Path(getattr(module, "__file__", None) or "") if place == "__main__" else None
    if not (script or module_files([place])):
        return name, None, None
    # A script counts as a module only if importing it would not run it again.
    if script and script.is_file() and re.search(rb"__name__\s*==\s*.__main__", script.read_bytes()):
        place, name = script.stem, f"{script.stem}:{inner}"
    copy = copy_of(place, module) if module and is_importable(name) else None
    return name, copy, digest_of(copy or {"": f"code = {bytecode_of(code)!r}"})


def import_code(name: str, kind: str = "name") -> Any:
    if not is_pinned(name):
        return import_named(name, kind)
    if name not in _found:
        _found[name] = _look_for(name, *_offers.get(name, (None, False)))
    return _found[name]


def import_class(name: str, base: type) -> type:
    found = import_code(name, "Class")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise KitError(f"{unpinned(name)} must be a subclass of {base.__module__}.{base.__name__}.")
    return found


def offer_code(file: Path, names: Iterable[str], trusted: bool) -> None:
    """That checkpoint or config names these. Nothing is imported before it is needed."""
    for name in names:
        name = (
            name if names_code(name) else ":".join(name.rsplit(".", 1))
        )  # As flatland-rl's runners take it.
        if names_code(name) and not is_pinned(name):  # It goes by name.
            if not trusted and _is_in_run_of(file, name):
                raise KitError(
                    f"{file} would run {name}, from its own folder. If you trust that, add --trust-files."
                )
        elif names_code(name) and name not in _adopted and (name in SOURCES or name not in _found):
            _offers[name] = file, trusted
            _found.pop(name, None)  # The user's code may have changed since.


def adopt_code(sources: dict[str, Files]) -> None:
    """From the process that has started this one, or from a bundle."""
    SOURCES.update(sources)
    _adopted.update(sources)


def _look_for(name: str, file: Path | None, trusted: bool) -> Any:
    if name in _adopted and names_kernel(name):
        return _from_copy(name)
    todays = None
    if trusted or not (file and _is_in_run_of(file, name)):
        with suppress(Exception, SystemExit):  # It may be gone, or broken by an edit.
            todays = import_named(unpinned(name), "name")
            _, files, digest = _version_of(unpinned(name), todays)
            if name.endswith(str(digest)[:12]):
                SOURCES.update({name: files} if files else {})
                return _from_copy(name) if is_kernel(todays) else todays
    is_news = name not in SOURCES or (todays and name not in _adopted)
    SOURCES[name] = SOURCES.get(name) or trusted_copy(name, file, trusted)
    if is_news:
        warn_once(
            f"{unpinned(name)} is not here as it was when {file} was written, so the copy from then is used."
        )
    return _from_copy(name)


def _is_in_run_of(file: Path, name: str) -> bool:
    """Whether importing it would run code that came with the run, or the bundle."""
    folders = (up for up in file.resolve().parents[:2] if (up / "config.toml").exists())
    runs = [up for up in folders if (up / "best.pt").exists() or (up / "last.pt").exists()]
    runs += [up for up in file.resolve().parents[:1] if (up / "bundle.json").exists()]
    place = name.rpartition(":")[0]
    search_working_folder()
    places = [Path(place).resolve()] if place.endswith(".py") else places_of(place)
    return any(own.is_relative_to(run) for run in runs for own in places)


@cache
def _frozen_kernel(text: str, label: str) -> Any:
    return run_text(text, label, {"__name__": "frozen_kernel"})["KERNEL"]


def _from_copy(name: str) -> Any:
    if names_kernel(name):
        return _frozen_kernel(SOURCES[name][KERNEL], f"<{entry_of(name)}-{hash(SOURCES[name][KERNEL])}>")
    if known := [code for code, (own, _) in _copied.items() if own == name]:
        return known[0]
    modules, inner = CopiedModules(SOURCES[name], f"code/{entry_of(name)}"), short_name(name)
    stems = [path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in SOURCES[name]]
    place = name.rpartition(":")[0].removesuffix(".py").replace("\\", "/").replace("/", ".")
    try:
        with modules.in_place():
            code = getattr(
                importlib.import_module(
                    max((own for own in stems if f".{place}".endswith(f".{own}")), key=len)
                ),
                inner,
            )
    except Exception as error:
        raise KitError(
            f"The copy of {unpinned(name)} cannot be imported ({first_line(error)}). Give it what it lacks."
        ) from error
    _copied[code] = name, modules
    return code


def modules_of(kind: type) -> AbstractContextManager:
    """In here, a pickle finds the classes that belong with this one."""
    return _copied[kind][1].in_place() if kind in _copied else nullcontext()


def sources_of(names: Iterable[str]) -> dict[str, Files]:
    """Of those that are pinned, and have any."""
    names = [name for name in names if is_pinned(name) and import_code(name)]
    return {name: SOURCES[name] for name in names if name in SOURCES}


def write_code(folder: Path, names: Iterable[str]) -> None:
    for name, files in sources_of(names).items():
        write_copy(folder, name, files)
