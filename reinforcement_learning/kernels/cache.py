"""Where a module's compiled kernels are kept.

numba notices only edits to a kernel's own file, yet compiles in the functions, constants and record types
of other files. So the folder is named after the source of everything that the module imports.
"""

import ast
import hashlib
import pickle
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Self

from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from reinforcement_learning.common.cache import cache_folder, note_unwritable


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
    head = ast.parse(re.split(rb"\n\n\n(?:def |class |@)", source, maxsplit=1)[0])  # Imports come first.
    places = [root.joinpath(*name.split(".")) for name in _imported_names(head.body)]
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


class _Locator:
    """Unlike numba's own, it also accepts a folder that cannot be written to, as in a built image."""

    def __init__(self, function: Any) -> None:
        self._function = function

    @classmethod
    def from_function(cls, function: Any, _: str) -> Self:
        return cls(function)

    def get_cache_path(self) -> str:
        return str(kernel_folder(self._function.__module__))

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)

    def get_source_stamp(self) -> None:
        """The folder's name is that."""

    def ensure_cache_path(self) -> None:
        """Left to saving."""


class _Implementation(CompileResultCacheImpl):
    _locator_classes = (_Locator,)  # type: ignore[assignment]


class KernelCache(FunctionCache):
    _impl_class = _Implementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles  # type: ignore[attr-defined]

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, scipy included. Our kernels need none of it."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)  # type: ignore[attr-defined]


class _CheckedFiles(IndexDataCacheFile):
    """One kernel's cache files, with checksums, as numba would run damaged machine code and crash."""

    _cache_path: str
    _index_path: str

    def save(self, key: Any, data: Any) -> None:
        try:
            Path(self._cache_path).mkdir(parents=True, exist_ok=True)
            super().save(key, (key, data))
        except OSError:
            note_unwritable()

    def load(self, key: Any) -> Any:
        """numba writes the index first. If the data then fails, the index names another signature's file."""
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == key else None

    def _dump(self, contents: Any) -> bytes:
        data = super()._dump(contents)  # type: ignore[misc]
        return data + _checksum(data)  # pickle ignores what follows its data.

    def _load_index(self) -> dict:
        try:
            with open(self._index_path, "rb") as file:
                pickle.load(file)  # numba's version
                is_whole = _is_whole(file.read())
        except Exception:
            return {}
        return super()._load_index() if is_whole else {}  # type: ignore[misc]

    def _load_data(self, name: str) -> Any:
        data = Path(self._cache_path, name).read_bytes()
        return pickle.loads(data) if _is_whole(data) else None


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _is_whole(data: bytes) -> bool:
    return len(data) > 4 and data[-4:] == _checksum(data[:-4])
