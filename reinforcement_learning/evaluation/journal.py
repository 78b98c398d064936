"""The episodes that an evaluation has finished, kept so that it can go on after whatever ends it."""

import hashlib
import json
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Self

import flatland

from reinforcement_learning.common.cache import cache_folder, write_to_cache
from reinforcement_learning.common.user_code import module_files
from reinforcement_learning.evaluation.results import EpisodeResult, PolicyResult
from reinforcement_learning.policies.spec import PolicyFile, PolicySpec
from reinforcement_learning.scenarios.sources import Case

_PACKAGE = Path(__file__).parent.parent


class Journal:
    """A file for each policy and episode, named after all that decides the result.

    Leaving it without a fault deletes them.
    """

    def __init__(
        self, specs: list[PolicySpec], cases: list[Case], rewards: str, resume: bool = False
    ) -> None:
        self.specs, self.cases, self.rewards, self._resume = specs, cases, rewards, resume
        self.results: dict[tuple[PolicySpec, int], EpisodeResult] = {}  # By spec and place in `cases`.
        self.engines: dict[PolicySpec, list[str]] = {}
        self._paths: dict[tuple[PolicySpec, int], Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, fault: type | None, *_: object) -> None:
        for path in () if fault else self._paths.values():
            with suppress(OSError):
                path.unlink()

    def recall(self, spec: PolicySpec, has_own_code: bool) -> None:
        """Take up its earlier results, unless a file has changed since. New ones are kept from now on.

        Nobody can know all that a user's code depends on, so its results are taken up only on request.
        """
        own_code = module_files(list(sys.modules)).values() if has_own_code else ()
        policy_file = [spec.path] if isinstance(spec, PolicyFile) else []
        files = sorted({*_PACKAGE.rglob("*.py"), *own_code, *policy_file})
        stamps = [(str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in files]
        policy = _digest(spec, self.rewards, flatland.__version__, stamps)
        for index, (source, key) in enumerate(self.cases):
            name = _digest(policy, source.episode_name(key), source.identity(key), self.engines[spec][index])
            path = self._paths[spec, index] = cache_folder() / "unfinished" / f"{name}.json"
            if self._resume or not has_own_code:
                with suppress(OSError, json.JSONDecodeError):  # It is missing or damaged.
                    self.results[spec, index] = EpisodeResult(**json.loads(path.read_bytes()))

    def add(self, spec: PolicySpec, index: int, result: EpisodeResult) -> None:
        self.results[spec, index] = result
        if path := self._paths.get((spec, index)):
            write_to_cache(path, json.dumps(asdict(result)).encode())

    def finished(self, in_common: bool = False) -> list[PolicyResult | None]:
        """For each spec, or None if it has no result. `in_common` keeps the episodes that all have."""
        found: list[PolicyResult | None] = []
        for spec in self.specs:
            needed = self.specs if in_common else [spec]
            indices = [i for i in range(len(self.cases)) if all((own, i) in self.results for own in needed)]
            engines = {self.engines[spec][index] for index in indices}
            episodes = [self.results[spec, index] for index in indices]
            engine = engines.pop() if len(engines) == 1 else "mixed"
            found.append(PolicyResult(spec.name, episodes, engine, self.rewards) if episodes else None)
        return found


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
