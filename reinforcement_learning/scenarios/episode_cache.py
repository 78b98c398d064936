"""Evaluation episodes as the twin needs them, cached for all policies."""

from collections.abc import Iterable
from typing import Any

from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.errors import logger
from reinforcement_learning.scenarios.cache import cached, is_cached
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Source
from reinforcement_learning.stock.exact import ExactEpisode, inexact_features, read_exact_episode
from reinforcement_learning.stock.reward_classes import named_reward_parameters


def prepare_episodes(cases: Iterable[Case], helpers: Helpers) -> None:
    missing = list({_key(*case): case for case in cases if not is_cached(_key(*case))}.values())
    if missing:
        logger.info(f"Preparing {len(missing)} episodes. They are cached for later evaluations.")
        missing.sort(key=lambda case: -case[0].train_count)
        list(helpers.share(inexact_features_of, missing, "Preparing"))


def inexact_features_of(source: Source, key: EpisodeKey) -> list[str]:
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
