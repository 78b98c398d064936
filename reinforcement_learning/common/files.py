"""Reading and writing files, and where the kit keeps its caches."""

import glob
import io
import math
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_path

from reinforcement_learning.errors import KitError

CACHE_BYTES = 2 * 10**9
_CACHED = ("kernels", "scenarios", "unfinished")
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def cache_folder() -> Path:
    if chosen := os.environ.get("FLATLAND_KIT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flatland-kit"


def check_cache() -> None:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError as error:
        raise KitError(
            f"Cannot write to the cache {cache_folder()}: {error.strerror}. "
            "Set FLATLAND_KIT_CACHE to a folder that you may write to."
        ) from error


def trim_cache() -> None:
    """Once a day, delete what was used longest ago, down to the limit. All of it can be made again."""
    mark = cache_folder() / "trimmed"
    if mark.exists() and time.time() - mark.stat().st_mtime < 24 * 3600:
        return
    with suppress(OSError):  # Another process may be trimming too.
        mark.touch()
        files = [
            (path.stat(), path)
            for part in _CACHED
            for path in cache_folder().glob(f"{part}/**/*")
            if path.is_file()
        ]
        size = sum(facts.st_size for facts, _ in files)
        for facts, path in sorted(files, key=lambda file: max(file[0].st_atime, file[0].st_mtime)):
            if size > CACHE_BYTES:
                path.unlink()
                size -= facts.st_size


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that a crash or a full disk leaves the old file whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            replace_file(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise KitError(
            f"Cannot write {path}: {error.strerror}. Free space or choose another path."
        ) from error


def replace_file(new: Path, path: Path) -> None:
    """Windows refuses while another program reads either file, as an evaluation or a virus scanner may."""
    for _ in range(100 if os.name == "nt" else 0):
        with suppress(PermissionError):
            new.replace(path)
            return
        time.sleep(0.1)
    new.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic_writer(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # A file's name need not be UTF-8.


def check_writable(path: Path) -> None:
    """Refuse now a file that could not be written after long work."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise KitError(f"Cannot write a file at {path}. Choose another path.")


def check_outputs(paths: dict[str, Path | None]) -> None:
    """`paths` are by flag. Each must be writable, and no two may be the same."""
    flags: dict[Path, str] = {}
    for flag, path in paths.items():
        if path:
            check_writable(path)
            if (other := flags.setdefault(path.resolve(), flag)) != flag:
                raise KitError(f"{other} and {flag} would both write {path}. Give each a file of its own.")


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` only when it is whole."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise KitError(f"{path} is not empty. Remove it, or choose another --out.")
    try:
        path.absolute().parent.mkdir(parents=True, exist_ok=True)
        parent, prefix = path.absolute().parent, f".partial-{path.absolute().name}-"
        for left_by_a_kill in parent.glob(f"{glob.escape(prefix)}????????"):
            shutil.rmtree(left_by_a_kill)
        with tempfile.TemporaryDirectory(dir=parent, prefix=prefix) as scratch:
            folder = Path(scratch) / "contents"
            folder.mkdir()
            yield folder
            if path.exists():
                path.rmdir()
            folder.rename(path)
    except OSError as error:
        raise KitError(
            f"Cannot write {path}: {error.strerror}. Free space or choose another --out."
        ) from error


def read_text(path: Path) -> str:
    """As editors and spreadsheets save it, with any line ending."""
    try:
        decoded = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf).best()
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if decoded is None or "\0" in str(decoded):
        raise KitError(f"{path} is not a text file. Save it as UTF-8.")
    return io.StringIO(str(decoded), newline=None).read()


def plain_key(name: str) -> str:
    """`Learning-Rate` and `learning rate` both mean `learning_rate`."""
    return "_".join(name.lower().replace("-", " ").split())


def command_line(words: list[str]) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
