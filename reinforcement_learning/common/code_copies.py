"""Copies of users' code on disk: their digests, where they are, and whose they are."""

import ast
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from reinforcement_learning.common.files import read_text, write_text
from reinforcement_learning.common.module_copies import Files
from reinforcement_learning.common.user_code import is_importable, short_name, unpinned
from reinforcement_learning.errors import KitError

KERNEL = "<kernel>"  # Stands for the path of a frozen kernel's one file.


def digest_of(files: Files) -> str:
    """Comments, docstrings and layout do not count."""
    contents = [(path, _essence(ast.parse(text))) for path, text in sorted(files.items())]
    return hashlib.sha256(ascii(contents).encode()).hexdigest()


def _essence(node: Any) -> Any:
    if isinstance(node, list):
        is_text = (isinstance(own, ast.Expr) and isinstance(own.value, ast.Constant) for own in node)
        return [_essence(own) for own, is_docstring in zip(node, is_text, strict=True) if not is_docstring]
    if isinstance(node, ast.AST):  # Without empty fields, of which newer Pythons have more.
        return type(node).__name__, [
            (name, _essence(own)) for name, own in ast.iter_fields(node) if own != []
        ]
    return node


def entry_of(name: str) -> str:
    """The name of a kernel's module in a folder of copies, or of the folder with a class's modules."""
    return re.sub(r"\W+", "_", f"{short_name(name).rpartition('.')[2]}_{name[-12:]}").strip("_")


def code_beside(file: Path) -> Path:
    """The folder of copies for a file that is in no run folder."""
    return file.with_name(f"{file.name}.code")


def write_copy(folder: Path, name: str, files: Files) -> None:
    place = folder / entry_of(name)
    for path, text in files.items():
        write_text(place.with_suffix(".py") if path == KERNEL else place / path, text)
    with suppress(KitError):  # Then it takes --trust-files later.
        write_text(_mark_of(files), "")


def read_copy(folder: Path, name: str) -> Files:
    """Empty if that folder has none."""
    place = folder / entry_of(name)
    if place.with_suffix(".py").is_file():
        return {KERNEL: read_text(place.with_suffix(".py"))}
    return {path.relative_to(place).as_posix(): read_text(path) for path in place.rglob("*.py")}


def trusted_copy(name: str, file: Path | None, trusted: bool) -> Files:
    """The one that belongs to this checkpoint or config, if it may be run."""
    folders = [code_beside(file), *(up / "code" for up in file.absolute().parents[:2])] if file else []
    for folder in (folder for folder in folders if read_copy(folder, name)):
        files, digest = read_copy(folder, name), "damaged"
        with suppress(SyntaxError):
            digest = digest_of(files)
        if not name.endswith(digest[:12]):
            raise KitError(f"The copy of {unpinned(name)} in {folder} has been changed. Undo that.")
        if not (trusted or _mark_of(files).exists()):
            raise KitError(f"Your kit did not write the code in {folder}. To run it, add --trust-files.")
        return files
    way_out = f"Put that code or its copy back, or give {unpinned(name)} in a flag to take it as it is now"
    if not is_importable(name):
        way_out = "Define it here as it was there, or let another class `load` these weights"
    raise KitError(f"{name} is not here as {file or 'that name'} needs it, and there is no copy. {way_out}.")


def _mark_of(files: Files) -> Path:
    """It shows that this user's kit has written such a copy. A cache may be shared, or deleted."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "flatland-kit" / "own-code" / digest_of(files)
