"""The planner of an earlier commit as a POLICY, so that both play the same episodes in one run.

    flatland-kit evaluate utils.released_planner:ReleasedPlanner planner

It needs a clone with its history.
"""

import importlib
import io
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path
from typing import Any

from reinforcement_learning import Planner
from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.storage import atomic_folder, cache_folder

COMMIT = "f5ce22d"


@cache
def released(module: str) -> Any:
    """From that commit's package, which is renamed so that it can be imported beside today's."""
    folder = cache_folder() / f"release-{COMMIT}"
    if not folder.exists():
        command = ["git", "archive", COMMIT, "reinforcement_learning"]
        archive = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
        with atomic_folder(folder) as partial, tarfile.open(fileobj=io.BytesIO(archive)) as files:
            for member in files:
                if member.name.endswith(".py") and (file := files.extractfile(member)):
                    path = partial / member.name.replace("reinforcement_learning", "released")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(file.read().replace(b"reinforcement_learning", b"released"))
    sys.path.append(str(folder))
    return importlib.import_module(f"released.{module}")


class ReleasedPlanner(Planner):
    """With its default budget."""

    _dispatchers: dict[int, Any]

    def __init__(self) -> None:
        super().__init__()
        self._episodes: list[Episode] = []

    def _follow(self, episodes: list[Episode]) -> None:
        if list(map(id, episodes)) != list(self._dispatchers):
            old, as_then = released("planning.dispatcher"), released("railway.episode").Episode
            self._dispatchers = {id(own): old.Dispatcher(as_then(*own), old.Budget()) for own in episodes}
            self._episodes = episodes  # So that no later episode gets one of their ids.
