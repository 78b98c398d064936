"""Reading and writing files."""

import io
import math
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from charset_normalizer import from_path

from reinforcement_learning.errors import KitError

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# Code, checkpoints, runs and episodes. No result is written in one of these forms.
_INPUTS = ("*.py", "*.pt", "*.pth", "*.onnx", "*.toml", "*.jsonl", "*.pkl", "*.mpk", "*.zip", "metadata.csv")


def write_bytes(path: Path, data: bytes | memoryview) -> None:
    """Write beside `path` and rename, so that a crash or a full disk leaves the old file whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(data)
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
    write_bytes(path, text.encode(errors="backslashreplace"))  # A file's name need not be UTF-8.


def check_writable(path: Path) -> None:
    """Refuse now a file that could not be written after long work."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise KitError(f"Cannot write a file at {path}. Choose another path.")


def check_outputs(paths: dict[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """`paths` are those of results, by flag. Each must be writable, no input, and unlike the others."""
    flags: dict[Path, str] = {}
    inputs = [file for file in inputs if file and file.exists()]
    for flag, path in paths.items():
        if path:
            check_writable(path)
            is_only_read = any(map(Path(path.name.lower()).match, _INPUTS))
            if path.exists() and (is_only_read or any(map(path.samefile, inputs))):
                raise KitError(f"{flag} would replace {path}, which is an input. Choose another path.")
            if (other := flags.setdefault(path.resolve(), flag)) != flag:
                raise KitError(f"{other} and {flag} would both write {path}. Give each a file of its own.")


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` only when it is whole."""
    try:
        with _scratch_folder_for(path) as folder:
            if path.exists() and (not path.is_dir() or any(path.iterdir())):
                raise KitError(f"{path} is not empty. Remove it, or choose another --out.")
            yield folder
            if path.exists():
                path.rmdir()
            folder.rename(path)
    except OSError as error:
        raise KitError(
            f"Cannot write {path}: {error.strerror}. Free space or choose another --out."
        ) from error


@contextmanager
def _scratch_folder_for(path: Path) -> Iterator[Path]:
    """An empty one, which only one process has at a time."""
    from filelock import FileLock, Timeout  # A bundle writes no folder, and does without it.

    place = path.resolve()
    scratch = place.parent / f".partial-{place.name}.flatland-kit"
    folder, lock = scratch / "contents", FileLock(scratch / "lock")
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise KitError(f"Another process is writing {path}. Wait for it, or choose another --out.") from None
    try:
        shutil.rmtree(folder, ignore_errors=True)  # Left by a kill.
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        with suppress(OSError):  # The next process may have begun.
            Path(lock.lock_file).unlink(missing_ok=True)
            scratch.rmdir()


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
