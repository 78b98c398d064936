"""The files that a user's code consists of. A bundle carries them, and results hold only while they last."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from reinforcement_learning.storage import cache_folder

_SYSTEM = ("/proc", "/sys", "/etc", "/usr/share", "/usr/lib")
_recorders: list[set[str]] = []


def module_files(modules: Iterable[str]) -> dict[Path, Path]:
    """The sources of those that are the user's, by their paths from where they are imported."""
    files = {}
    for name in modules:
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if file and file.endswith(".py") and _is_users(source := Path(file).resolve()):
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
    found += sorted(path for path in paths if path.suffix not in (".py", ".pyc") and _is_users(path))


@cache
def _listen() -> None:
    def note(event: str, arguments: tuple) -> None:
        if _recorders and event == "open" and isinstance(arguments[0], str | Path):
            for names in () if arguments[2] & (os.O_WRONLY | os.O_RDWR) else _recorders:
                names.add(os.path.abspath(arguments[0]))

    sys.addaudithook(note)


def _is_users(path: Path) -> bool:
    ours = [str(Path(__file__).parent), str(cache_folder())]
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), *ours, *_SYSTEM]
    is_library = any(path.is_relative_to(Path(folder).resolve()) for folder in libraries)
    is_metadata = path.parent.suffix in (".egg-info", ".dist-info")
    return path.is_file() and not (is_library or is_metadata or "site-packages" in path.parts)
