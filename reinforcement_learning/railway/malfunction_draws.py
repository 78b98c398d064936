"""The stock environment's own malfunctions, drawn for the twin, and scripted ones.

Each of flatland-rl's generators walks in a circle through a million numbers, which it takes from the
environment's `RandomState` when it is first used. Every train that it is asked about uses up one, and
each hit takes a duration from that same `RandomState`.

The draws are kept apart from the `Episode`, so that no policy can see what is coming.
"""

from dataclasses import dataclass

import numpy as np

from reinforcement_learning.railway.episode import STOPPED, Episode

RING_SIZE = 1_000_000
Script = tuple[
    tuple[int, int, int], ...
]  # Each is a handle, the step from which it stands, and for how many.


def strike_by_script(script: Script, episode: Episode) -> None:
    """Begin those of the coming step. They come before the random ones."""
    trains, now = episode.trains, episode.clock["step"][0]
    for handle, step, steps in script:
        if step == now:
            trains[handle].malfunction = max(trains[handle].malfunction, steps)


@dataclass
class Generator:
    probability: float
    shortest: int
    longest: int
    first_step: int
    at_stops_only: bool
    position: int  # In the ring, of the number that it used last.
    hits: np.ndarray | None  # The positions at which a train breaks down, once the ring is drawn.
    misses_ahead: int = 0  # At least so many of the next numbers are no hits.


@dataclass
class MalfunctionDraws:
    random: np.random.RandomState
    generators: list[Generator]  # In the order in which they run.
    waypoints: np.ndarray  # Where delays at stops can strike, as handle * node count + node.
    script: Script = ()

    def strike(self, episode: Episode) -> None:
        """Begin the malfunctions of the coming step."""
        strike_by_script(self.script, episode)
        trains, step = episode.trains, int(episode.clock["step"][0]) + 1
        for generator in self.generators:
            if step < generator.first_step:
                continue
            handles = self._standing_at_waypoints(episode) if generator.at_stops_only else range(len(trains))
            for index in self._hits_among(generator, len(handles)):
                duration = self.random.randint(generator.shortest, generator.longest + 1) + 1
                if trains[handles[index]].malfunction == 0:
                    trains[handles[index]].malfunction = duration

    def _standing_at_waypoints(self, episode: Episode) -> list[int]:
        stopped = np.flatnonzero(episode.trains["state"] == STOPPED)
        places = stopped * len(episode.nodes) + episode.trains["node"][stopped]
        nearest = self.waypoints.take(self.waypoints.searchsorted(places), mode="clip")
        return stopped[nearest == places].tolist()

    def _hits_among(self, generator: Generator, count: int) -> list[int]:
        """Use up so many numbers, and say which of them are hits."""
        if count == 0:
            return []
        if generator.hits is None:
            generator.hits = np.flatnonzero(self.random.rand(RING_SIZE) < generator.probability)
        first, hits = generator.position + 1, generator.hits
        generator.position = (generator.position + count) % RING_SIZE
        if count <= generator.misses_ahead:  # As in nearly every step.
            generator.misses_ahead -= count
            return []
        low, high, wrapped = hits.searchsorted((first, first + count, first + count - RING_SIZE)).tolist()
        generator.misses_ahead = int(hits[high] if high < len(hits) else RING_SIZE) - first - count
        return [*(hits[low:high] - first).tolist(), *(hits[:wrapped] + RING_SIZE - first).tolist()]
