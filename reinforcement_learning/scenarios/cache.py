"""Maps and episodes, cached on disk. flatland-rl takes far longer to make one than the twin to play it."""

import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import flatland

from reinforcement_learning.common.cache import SCENARIOS, cache_folder, write_to_cache
from reinforcement_learning.kernels.cache import source_digest

Made = TypeVar("Made")


def cached(key: tuple, make: Callable[[], Made]) -> Made:
    """`key` is all that decides the result. What is missing or damaged is made again."""
    with suppress(OSError, zlib.error):  # zlib's checksum shows damage.
        return pickle.loads(zlib.decompress(_path(key).read_bytes()))
    made = make()
    write_to_cache(_path(key), zlib.compress(pickle.dumps(made), 3))
    return made


def is_cached(key: tuple) -> bool:
    return os.path.exists(_path(key))


def _path(key: tuple) -> Path:
    return cache_folder() / SCENARIOS / hashlib.sha256(repr((_version(), key)).encode()).hexdigest()[:32]


@cache
def _version() -> tuple[str, ...]:
    """Of flatland-rl, and of all code that draws or reads a scenario."""
    folder = Path(__file__).parent
    roots = (folder / "selection.py", folder / "episode_cache.py")
    return flatland.__version__, *(source_digest(file, folder.parent.parent) for file in roots)
