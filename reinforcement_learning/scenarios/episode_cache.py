"""Evaluation episodes as the twin needs them, cached on disk for all policies.

flatland-rl takes far longer to generate or load an episode than the twin takes to play it.
"""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import flatland
import numpy as np

from reinforcement_learning.errors import notify
from reinforcement_learning.parallel import Helpers
from reinforcement_learning.railway.episode import RECORD_TYPES, Episode, restore_array
from reinforcement_learning.railway.malfunction_draws import Generator, MalfunctionDraws
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Source
from reinforcement_learning.stock.exact import ExactEpisode, inexact_features, read_exact_episode
from reinforcement_learning.stock.reward_classes import named_reward_parameters
from reinforcement_learning.storage import atomic_writer, cache_folder

_VERSION = 1  # Raise it whenever an environment would be read into other arrays.
_DAMAGE = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)


def cache_path(source: Source, key: EpisodeKey) -> Path:
    name = hashlib.sha256(repr((_VERSION, flatland.__version__, source.identity(key))).encode()).hexdigest()
    return cache_folder() / "episodes" / f"{name[:24]}.npz"


def fill_cache(cases: Iterable[Case], helpers: Helpers) -> None:
    missing = list({path: case for case in cases if not (path := cache_path(*case)).exists()}.values())
    if missing:
        notify(f"Preparing {len(missing)} episodes. They are cached for later evaluations.")
        missing.sort(key=lambda case: -case[0].train_count)
        list(helpers.share(_store, missing, "Preparing"))


def inexact_features_of(source: Source, key: EpisodeKey) -> list[str]:
    return json.loads(_read(source, key, ["notes"])["notes"].item())["inexact"]


def load_exact_episode(source: Source, key: EpisodeKey, rewards: str) -> ExactEpisode:
    arrays = _read(source, key)
    notes, parts = json.loads(arrays["notes"].item()), {name: arrays[name] for name in Episode._fields}
    for name, kind in RECORD_TYPES.items():
        parts[name] = np.zeros(len(arrays[name]), kind)
        restore_array(parts[name], arrays[name])
    random = np.random.RandomState()
    position, has_gaussian, gaussian = notes["random"]
    random.set_state(("MT19937", arrays["random_key"], position, has_gaussian, gaussian))
    generators = [
        Generator(**settings, hits=arrays.get(f"hits_{index}"))
        for index, settings in enumerate(notes["generators"])
    ]
    episode = Episode(**parts)._replace(reward_parameters=named_reward_parameters(rewards))
    return ExactEpisode(episode, MalfunctionDraws(random, generators, arrays["waypoints"]))


def _read(source: Source, key: EpisodeKey, names: list[str] | None = None) -> dict[str, np.ndarray]:
    def stored_arrays() -> dict[str, np.ndarray]:
        with path.open("rb") as file, np.load(file) as stored:
            return {name: stored[name] for name in names or stored}

    if (path := cache_path(source, key)).exists():
        try:
            return stored_arrays()
        except _DAMAGE:
            notify(f"The cached episode {path} is damaged. Preparing it again.")
    _store(source, key)
    return stored_arrays()


def _store(source: Source, key: EpisodeKey) -> None:
    env = source.open_env(key, "default")
    notes: dict[str, Any] = {"inexact": inexact_features(env)}
    arrays: dict[str, Any] = {}
    if not notes["inexact"]:
        episode, draws = read_exact_episode(env)
        _, random_key, *notes["random"] = draws.random.get_state()
        arrays = {**episode._asdict(), "random_key": random_key, "waypoints": draws.waypoints}
        notes["generators"] = [asdict(generator) for generator in draws.generators]
        for index, settings in enumerate(notes["generators"]):
            if (hits := settings.pop("hits")) is not None:
                arrays[f"hits_{index}"] = hits
    with atomic_writer(cache_path(source, key)) as file:
        np.savez_compressed(file, notes=json.dumps(notes), **arrays)
