"""The planner's memory with 10,000 trains on 45,000 cells of track, which only the twin can hold.

python -m utils.benchmark_memory
"""

import time

import numpy as np

from reinforcement_learning.planning.effort import Budget
from reinforcement_learning.planning.planner import EpisodePlanner
from reinforcement_learning.railway.episode import DONE, Episode
from reinforcement_learning.railway.network import Network, Place
from reinforcement_learning.railway.simulator import step
from reinforcement_learning.railway.timetable import build_episode
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose
from reinforcement_learning.scenarios.suites import generated_suite
from reinforcement_learning.stock.reader import read_scenario, service_of
from utils.peak_memory import peak_gigabytes

TRAINS, TRACK_CELLS = 10_000, 45_000


def large_episode() -> Episode:
    """Copies of a map of Test 12 side by side, as flatland-rl takes too long to generate one of this size."""
    env = generated_suite("flatland3")[12].open_env(EpisodeKey(Purpose.SELECTION, 0), "default")
    _, small = read_scenario(env)
    copies = -(-TRACK_CELLS // np.count_nonzero(env.rail.grid))

    def moved(place: Place, copy: int) -> Place:
        (row, column), heading = place
        return (row, column + copy * env.width), heading

    services = []
    for handle in range(TRAINS):
        service, copy = service_of(env.agents[handle // copies % len(env.agents)]), handle % copies
        targets = [moved(target, copy) for target in service.targets]
        services.append(service._replace(start=moved(service.start, copy), targets=targets))
    network = Network(np.tile(env.rail.grid, copies), set(), [service.start for service in services])
    return build_episode(network, services, small.clock, small.disruptions, small.reward_parameters)


def main() -> None:
    episode, began = large_episode(), time.perf_counter()
    planner = EpisodePlanner(episode, Budget())
    while not episode.clock[0].over:
        episode.trains["action"] = planner.actions()
        step(episode)
    print(
        f"{len(episode.trains):,} trains on {len(np.unique(episode.nodes['cell'])):,} cells: "
        f"{np.mean(episode.trains['state'] == DONE):.0%} arrived, in {time.perf_counter() - began:.0f} s and "
        f"{peak_gigabytes():.2f} GB."
    )


if __name__ == "__main__":
    main()
