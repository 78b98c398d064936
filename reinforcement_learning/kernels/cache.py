"""Where a module's compiled kernels are kept.

numba notices only edits to a kernel's own file, yet compiles in the functions, constants and record types
of other files. So the folder is named after the source of everything that the module imports.
"""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from reinforcement_learning.storage import cache_folder


@cache
def kernel_folder(module: str) -> Path:
    file = Path(str(sys.modules[module].__file__))
    root = file.parents[module.count(".") + (file.name == "__init__.py")]
    return cache_folder() / "kernels" / f"{file.stem}-{source_digest(file, root)}"


def source_digest(file: Path, root: Path) -> str:
    """Of the file, and of all modules under `root` that it imports, directly or through others."""
    reached, waiting = {file}, [file]
    while waiting:
        found = set(_read_module(waiting.pop(), root)[1]) - reached
        reached |= found
        waiting += found
    return hashlib.sha256(b"".join(_read_module(path, root)[0] for path in sorted(reached))).hexdigest()[:16]


@cache
def _read_module(file: Path, root: Path) -> tuple[bytes, list[Path]]:
    """Its source, and the files that it imports."""
    source = file.read_bytes()
    places = [root.joinpath(*name.split(".")) for name in _imported_names(ast.parse(source).body)]
    candidates = [path for place in places for path in (place.with_suffix(".py"), place / "__init__.py")]
    return source, [path for path in candidates if path.is_file()]


def _imported_names(statements: list[ast.stmt]) -> Iterator[str]:
    """Only those at the top level: a kernel sees nothing that a function imports."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
