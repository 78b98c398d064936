"""Maps and episodes, cached on disk. flatland-rl takes far longer to make one than the twin to play it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import flatland

from reinforcement_learning.common.files import cache_folder
from reinforcement_learning.kernels.cache import source_digest

Made = TypeVar("Made")


def cached(key: tuple, make: Callable[[], Made]) -> Made:
    """`key` is all that decides the result. What is missing or damaged is made again."""
    return _memory(cache_folder())((_version(), *key), make)


def is_cached(key: tuple) -> bool:
    return _memory(cache_folder()).check_call_in_cache((_version(), *key), None)


@cache
def _version() -> tuple[str, ...]:
    """Of flatland-rl, and of all code that draws or reads a scenario."""
    folder = Path(__file__).parent
    roots = (folder / "selection.py", folder / "episode_cache.py")
    return flatland.__version__, *(source_digest(file, folder.parent.parent) for file in roots)


@cache
def _memory(folder: Path) -> Any:
    import joblib  # A bundle caches nothing, and does without it.

    # Compressed, because zlib's checksum is what shows damage.
    return joblib.Memory(folder / "scenarios", compress=True, verbose=0).cache(_make, ignore=["make"])


def _make(key: tuple, make: Callable[[], Made]) -> Made:
    return make()
