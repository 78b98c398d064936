"""Writing episodes as a test folder that the official Redis evaluator accepts."""

import csv
from pathlib import Path
from typing import Any

from flatland.envs.persistence import RailEnvPersister

from reinforcement_learning.common.files import atomic_folder
from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.scenarios.sources import EpisodeKey, GeneratedSource, Source


def write_test_folder(cases: list[tuple[Source, EpisodeKey]], out: Path) -> None:
    # The evaluator wants exactly Test_<n>/Level_<m>, whatever the sources are called.
    names = list(dict.fromkeys(source.name for source, _ in cases))
    standard = all(name.startswith("Test_") and name[5:].isdecimal() for name in names)
    tests = [source.name if standard else f"Test_{names.index(source.name)}" for source, _ in cases]
    places = [(test, f"Level_{tests[:index].count(test)}") for index, test in enumerate(tests)]
    with atomic_folder(out) as folder:
        paths = [folder / test / f"{level}.pkl" for test, level in places]
        jobs = [(*case, path) for case, path in zip(cases, paths, strict=True)]
        with Helpers(None if len(jobs) > 10 else 1) as helpers:
            described = dict(helpers.share(_write_episode, jobs))
        rows = [{"test_id": test, "env_id": level, **described[i]} for i, (test, level) in enumerate(places)]
        with (folder / "metadata.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)


def _write_episode(source: Source, key: EpisodeKey, path: Path) -> dict[str, Any]:
    env = source.open_env(key, "default")
    path.parent.mkdir(exist_ok=True)
    RailEnvPersister.save(env, str(path))
    if isinstance(source, GeneratedSource):
        return source.generator_arguments(env.random_seed)
    return {"n_agents": len(env.agents), "x_dim": env.width, "y_dim": env.height}
