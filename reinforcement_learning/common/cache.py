"""The folder in which the kit keeps what it can make again. If that cannot be written, only time is lost."""

import os
import time
from contextlib import suppress
from pathlib import Path

from reinforcement_learning.common.files import write_bytes
from reinforcement_learning.errors import KitError, warn_once

CACHE_BYTES = 2 * 10**9
SCENARIOS = "scenarios/reinforcement_learning"
_HEX = "[0-9a-f]"
# The folder may be one that holds a user's files too.
_OURS = (f"kernels/*-{_HEX * 16}/*.nb[ci]", f"{SCENARIOS}/**/*", f"unfinished/{_HEX * 24}.json")


def cache_folder() -> Path:
    if chosen := os.environ.get("FLATLAND_KIT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flatland-kit"


def write_to_cache(path: Path, data: bytes) -> None:
    try:
        write_bytes(path, data)
    except KitError:
        note_unwritable()


def note_unwritable() -> None:
    warn_once(
        f"Cannot write to the cache {cache_folder()}, so kernels and episodes are made anew every time. "
        "Free space, or set FLATLAND_KIT_CACHE to a folder that you may write to."
    )


def trim_cache() -> None:
    """Once a day, delete what was used longest ago, down to the limit."""
    mark = cache_folder() / ".trimmed-by-flatland-kit"
    with suppress(OSError):  # It may be read-only, or another process may be trimming too.
        if mark.exists() and time.time() - mark.stat().st_mtime < 24 * 3600:
            return
        mark.touch()
        files = [(path.stat(), path) for own in _OURS for path in cache_folder().glob(own) if path.is_file()]
        size = sum(facts.st_size for facts, _ in files)
        for facts, path in sorted(files, key=lambda file: max(file[0].st_atime, file[0].st_mtime)):
            if size > CACHE_BYTES:
                path.unlink()
                size -= facts.st_size
