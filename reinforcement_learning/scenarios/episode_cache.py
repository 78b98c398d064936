"""Evaluation episodes as the twin needs them, cached for all policies."""

from typing import Any

from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.errors import logger
from reinforcement_learning.scenarios.cache import cached, is_cached
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Source
from reinforcement_learning.stock.exact import ExactEpisode, inexact_features, read_exact_episode
from reinforcement_learning.stock.reward_classes import named_reward_parameters


def prepare_episodes(cases: list[Case], helpers: Helpers) -> list[list[str]]:
    """Cache those that are missing. Returns, for each, why the twin might play it differently."""
    keys = [_key(*case) for case in cases]
    missing = {key: case for key, case in zip(keys, cases, strict=True) if not is_cached(key)}
    order = sorted(missing, key=lambda key: -missing[key][0].train_count)
    if order:
        logger.info(f"Preparing {len(order)} episodes. They are cached for later evaluations.")
    prepared = helpers.share(_inexact_features, [missing[key] for key in order], "Preparing")
    found = {order[job]: features for job, features in prepared}
    return [
        found[key] if key in found else _inexact_features(*case)
        for key, case in zip(keys, cases, strict=True)
    ]


def _inexact_features(source: Source, key: EpisodeKey) -> list[str]:
    """Cached apart from the episode, which takes longer to read."""
    return cached(("inexact", *_key(source, key)), lambda: _load(source, key)[0])


def load_exact_episode(source: Source, key: EpisodeKey, rewards: str) -> ExactEpisode:
    episode, draws = _load(source, key)[1]
    return ExactEpisode(episode._replace(reward_parameters=named_reward_parameters(rewards)), draws)


def _key(source: Source, key: EpisodeKey) -> tuple:
    return "episode", repr(source.identity(key))


def _load(source: Source, key: EpisodeKey) -> tuple[list[str], Any]:
    def read() -> tuple[list[str], ExactEpisode | None]:
        env = source.open_env(key, "default")
        features = inexact_features(env)
        return features, None if features else read_exact_episode(env)

    return cached(_key(source, key), read)
