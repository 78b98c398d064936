"""Which episode a lane plays next in training."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.scenarios.map_pool import MapRecipe
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Purpose, Source


class Draw(NamedTuple):
    source: int
    map: int
    seed: int


class EpisodeSampler:
    def __init__(self, sources: list[Source], maps: int, seed: Any, plays: int = 1) -> None:
        """Each *group* of `plays` neighbouring lanes gets the same episode."""
        self.sources, self._maps, self.plays = sources, maps, plays
        self.sources_in_play = len(sources)  # A curriculum draws from only this many of the first.
        self.random = np.random.default_rng(seed)

    def draw(self, idle: list[int], lane_count: int) -> dict[int, Draw]:
        """By lane. A group waits until all of its lanes are idle."""
        plays, limits = self.plays, (self.sources_in_play, self._maps, 2**32)
        groups = [group for group, count in Counter(lane // plays for lane in idle).items() if count == plays]
        numbers = self.random.integers(limits, size=(len(groups), 3)).tolist() if groups else []
        return {
            lane: Draw(source, map_for_lane(group, lane_count // plays, offset, self._maps), seed)
            for group, (source, offset, seed) in zip(groups, numbers, strict=True)
            for lane in range(group * plays, (group + 1) * plays)
        }

    def maps_needed(self) -> list[tuple[MapRecipe, int]]:
        keys = [EpisodeKey(Purpose.TRAINING, level) for level in range(self._maps)]
        return [found for source in self.sources for key in keys if (found := source.map_for(key))]

    def case(self, draw: Draw) -> Case:
        return self.sources[draw.source], EpisodeKey(Purpose.TRAINING, draw.map, draw.seed)


def map_for_lane(lane: int, lanes: int, offset: int, maps: int) -> int:
    """Each lane has its part of the pool. Neighbours then share a map, and with it the processor's cache."""
    return (lane * maps + offset) // lanes
