"""numba's cache files, with checksums. numba would run damaged machine code, and crash."""

import pickle
import zlib
from pathlib import Path
from typing import Any

from numba.core.caching import IndexDataCacheFile

from reinforcement_learning.errors import notify_once
from reinforcement_learning.storage import cache_folder


class CheckedFiles(IndexDataCacheFile):
    """Of one kernel. What is damaged counts as missing, and so is compiled again."""

    _cache_path: str
    _index_path: str

    def save(self, key: Any, data: Any) -> None:
        try:
            super().save(key, data)
        except OSError as error:
            notify_once(
                f"Cannot write to the cache {cache_folder()}: {error.strerror}. "
                "Free space, or set FLATLAND_KIT_CACHE. Until then, kernels are compiled every time."
            )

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
