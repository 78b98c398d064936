"""The mask against circles of waits, and the values of version 2."""

import numpy as np
import pytest

from reinforcement_learning import RouteObservation, evaluate
from reinforcement_learning.control.signals.order import _find_order
from reinforcement_learning.formats.layout import Sizes
from reinforcement_learning.learners.ppo import PPOAgent
from reinforcement_learning.observations.registry import BuilderSettings
from reinforcement_learning.observations.route import OTHERS, FirstRoute
from reinforcement_learning.policies.builders import builder_for
from reinforcement_learning.railway.episode import NOWHERE
from tests.control.test_signals import drive, first_legal
from tests.helpers import EAST, LINE, crowded_loop, drawn_env, player_of, train


def plainly_stuck(episode, places, goals):
    """Those left once all have gone that reach their targets, one after the other, while the rest stand."""
    nodes, trains = episode.nodes, episode.trains

    def arrives(handle, places):
        taken = {nodes[place].resource for other, place in places.items() if other != handle}
        seen, waiting = set(), [places[handle]]
        while waiting:
            if (here := waiting.pop()) not in seen and nodes[here].resource not in taken:
                seen.add(here)
                waiting += nodes[here].exits[: nodes[here].exit_count].tolist()
        return any(episode.distances[goals[handle], here] == 0 for here in seen)

    while gone := [handle for handle in places if arrives(handle, places) and not trains[handle].deadlocked]:
        del places[gone[0]]
    return set(places)


def test_with_a_long_reach_it_finds_the_trains_that_a_plain_bankers_algorithm_does():
    builder, verdicts = RouteObservation(version=2), []
    for seed in range(25):
        env, random = crowded_loop(seed, trains=5), np.random.default_rng(seed)
        builder.reset(env)
        while not env.dones["__all__"]:
            builder.get_many()
            episode, memory = builder.control.episodes.items[0], builder.control.memories.items[0]
            places = {
                h: place for h, place in enumerate(memory.drivers["place"].tolist()) if place != NOWHERE
            }
            if builder.deciding:
                stuck = plainly_stuck(episode, dict(places), episode.trains["goal"])
                for handle in places:
                    verdicts.append((_find_order(episode, memory, handle, 1000) > 0, handle not in stuck))
            env.step(dict(enumerate(random.integers(1, 4, len(env.agents)).tolist())))  # Heedless of masks.
    assert all(ours == plain for ours, plain in verdicts)
    assert 0.1 < np.mean(verdicts) < 0.9


def test_it_delivers_more_trains_by_the_same_rule():
    def arrived(order_mask):
        rows = evaluate("shortest-path", tests="3", levels=6, seed=7, order_mask=order_mask, processes=1)
        return np.mean([row["arrived"] for row in rows])

    assert arrived(True) > arrived(False)


def test_a_train_sees_who_waits_at_its_origin():
    origin = [train((0, 1), EAST, (0, 9), speed) for speed in (0.25, 0.5, 1.0)]
    env = drawn_env(LINE, [*origin, train((0, 4), EAST, (0, 9)), train((0, 1), EAST, (0, 9), departs=50)])
    seen = next(drive(env, first_legal))[2][FirstRoute.size :]
    wanted = [OTHERS.ready, OTHERS.ready_here, OTHERS.faster_here, OTHERS.journey_steps]
    assert seen[wanted] == pytest.approx([4 / 14, 3 / 6, 2 / 4, 32 / 182])


@pytest.mark.parametrize(("size", "version"), [(78, 1), (96, 2)])
def test_a_file_from_a_loop_of_ones_own_gets_the_versions_of_its_size(tmp_path, size, version):
    PPOAgent(size, 3).save(tmp_path / "own.pt")
    layout = player_of(tmp_path / "own.pt").builder.layout()
    assert (layout.size, layout.version, layout.control_version) == (size, version, version)


def test_an_older_file_for_another_observation_keeps_the_older_signals():
    settings = BuilderSettings(observation="tree")
    assert builder_for(Sizes(231, 3, signals_version=1), "", settings).control.version == 1
    assert builder_for(Sizes(231, 3), "", settings).control.version == 2
