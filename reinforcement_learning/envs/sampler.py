"""Which episode a lane plays next in training."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.scenarios.map_pool import MapRecipe
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Purpose, Source


class Draw(NamedTuple):
    source: int
    map: int
    seed: int


class EpisodeSampler:
    def __init__(self, sources: list[Source], maps: int, seed: Any) -> None:
        self.sources, self._maps = sources, maps
        self.sources_in_play = len(sources)  # A curriculum draws from only this many of the first.
        self.random = np.random.default_rng(seed)

    def draw(self, lanes: list[int], lane_count: int) -> list[Draw]:
        limits = (self.sources_in_play, self._maps, 2**32)
        numbers = self.random.integers(limits, size=(len(lanes), 3)).tolist()
        return [
            Draw(source, map_for_lane(lane, lane_count, offset, self._maps), seed)
            for lane, (source, offset, seed) in zip(lanes, numbers, strict=True)
        ]

    def maps_needed(self) -> list[tuple[MapRecipe, int]]:
        keys = [EpisodeKey(Purpose.TRAINING, level) for level in range(self._maps)]
        return [found for source in self.sources for key in keys if (found := source.map_for(key))]

    def case(self, draw: Draw) -> Case:
        return self.sources[draw.source], EpisodeKey(Purpose.TRAINING, draw.map, draw.seed)


def map_for_lane(lane: int, lanes: int, offset: int, maps: int) -> int:
    """Each lane has its part of the pool. Neighbours then share a map, and with it the processor's cache."""
    return (lane * maps + offset) // lanes
