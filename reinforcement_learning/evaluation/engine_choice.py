"""Which engine plays an episode: the twin wherever it gives the stock environment's very results."""

from typing import Literal

from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.envs.engines import Engine, ExactEngine, StockEngine, stock_only_features
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.policies.player import Player
from reinforcement_learning.scenarios.episode_cache import prepare_episodes
from reinforcement_learning.scenarios.sources import Case
from reinforcement_learning.stock.versions import unknown_version

EngineName = Literal["auto", "compiled", "stock"]


def choose_engines(
    players: dict[str, Player], cases: list[Case], rewards: str, wanted: EngineName, helpers: Helpers
) -> dict[str, list[type[Engine]]]:
    """For each policy's name, the engine of each case. It caches the episodes that the twin will play."""
    if wanted == "stock":
        return {name: [StockEngine] * len(cases) for name in players}

    def is_exact(subject: str, obstacles: list[str]) -> bool:
        if obstacles and wanted == "compiled":
            raise KitError(
                f"{subject} needs the stock environment, for {', '.join(obstacles)}. Leave out --engine."
            )
        if obstacles:
            logger.warning(f"{subject} plays in the slower stock environment, for {', '.join(obstacles)}.")
        return not obstacles

    on_twin = [name for name, player in players.items() if is_exact(name, _obstacles(player, rewards))]
    engines: list[type[Engine]] = []
    if on_twin:
        engines = [
            ExactEngine if is_exact(source.episode_name(key), features) else StockEngine
            for (source, key), features in zip(cases, prepare_episodes(cases, helpers), strict=True)
        ]
    return {name: engines if name in on_twin else [StockEngine] * len(cases) for name in players}


def _obstacles(player: Player, rewards: str) -> list[str]:
    obstacles = [*unknown_version(exact=True), *stock_only_features([], player.builder, rewards)]
    # `reset` is the only method that is handed the environment.
    if not type(player.policy).reset.__module__.startswith("reinforcement_learning."):
        obstacles.append("a reset(env) that may read the environment")
    return list(dict.fromkeys(obstacles))
