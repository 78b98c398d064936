"""The files of one run."""

import json
import os
import re
from pathlib import Path
from typing import Any

from reinforcement_learning.errors import KitError

_SNAPSHOT = r"\d{12}\.pt"
# What the kit's own writing leaves behind if it is killed.
_PARTIAL = rf"\.(config\.toml|best\.pt|replay_buffer\.pt|\.last\.pt\.partial|{_SNAPSHOT})\.\d+\.partial"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config, self.metrics = path / "config.toml", path / "metrics.jsonl"
        self.last, self.best = path / "last.pt", path / "best.pt"
        self.previous = path / "previous.pt"  # The save before last.pt.
        self.code = path / "code"
        self.replay_buffer = path / "replay_buffer.pt"
        self.unsaved_mark = path / ".unsaved"  # There from a run's start until its first save.
        self._lock: Any = None

    def snapshot(self, decisions: int) -> Path:
        return self.path / "checkpoints" / f"{decisions:012d}.pt"

    def has_saved(self) -> bool:
        return any(path.exists() for path in (self.last, self.previous, self.best))

    def is_taken(self) -> bool:
        """Only a run that has saved nothing may be replaced. Other files of these names are somebody's."""
        has_files = self.config.exists() or self.metrics.exists() or (self.path / "checkpoints").exists()
        return self.has_saved() or (has_files and not self.unsaved_mark.exists())

    def claim(self) -> None:
        from filelock import FileLock, Timeout  # A bundle trains nothing, and does without it.

        self._lock = self._lock or FileLock(self.path / ".flatland-kit.lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise KitError(
                f"Another process is training in {self.path}. Stop it, or use another --out."
            ) from None
        except OSError as error:
            raise KitError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.") from error
        for path in (*self.path.glob(".*"), *self.path.glob("checkpoints/.*")):
            if re.fullmatch(_PARTIAL, path.name):
                path.unlink()

    def roll_back(self, metrics_bytes: int, decisions: int) -> None:
        """Drop what was written after the checkpoint that the run goes on from: it will be done again."""
        self.metrics.touch()
        os.truncate(self.metrics, min(metrics_bytes, self.metrics_bytes()))
        for snapshot in self.path.glob("checkpoints/*"):
            if re.fullmatch(_SNAPSHOT, snapshot.name) and snapshot > self.snapshot(decisions):
                snapshot.unlink()

    def metrics_bytes(self) -> int:
        return self.metrics.stat().st_size

    def read_metrics(self, kind: str) -> list[dict[str, Any]]:
        text = self.metrics.read_text() if self.metrics.exists() else ""
        whole_lines = [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]
        return [line for line in whole_lines if line["kind"] == kind]

    def close(self) -> None:
        if self._lock:
            self._lock.release(force=True)
