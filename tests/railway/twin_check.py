"""Plays one episode on both engines, and compares them at every step."""

import numpy as np

from reinforcement_learning.railway.deadlocks import mark_deadlocks
from reinforcement_learning.railway.episode import copy_episode
from reinforcement_learning.railway.simulator import apply_actions
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import choose_actions


def play_on_both(env, style, seed, most_steps=None):
    """Yields the twin's episode before every step."""
    random = np.random.default_rng(seed)
    mirror = Mirror(env)
    twin = copy_episode(mirror.episode)
    stuck_at = {}
    while not env.dones["__all__"] and env._elapsed_steps != most_steps:
        yield twin
        actions = choose_actions(twin, style, random)
        mirror.step(dict(enumerate(actions.tolist())))
        twin.trains["action"] = actions
        for record, agent in zip(twin.trains, env.agents, strict=True):
            # Feed in only the malfunctions that began in this step, so that the countdown is tested.
            if record.malfunction == 0 and agent.state_machine.st_signals.in_malfunction:
                record.malfunction = agent.malfunction_handler.malfunction_down_counter + 1
        apply_actions(twin)
        mark_deadlocks(twin)

        cell_length = int(twin.clock[0].cell_length)
        for handle, (record, agent) in enumerate(zip(twin.trains, env.agents, strict=True)):
            place = mirror.network.places[record.node] if record.node >= 0 else None
            ours = (record.state, place, int(record.speed), int(record.progress), record.malfunction)
            theirs = (
                agent.state,
                agent.current_configuration,
                agent.speed_counter.speed * cell_length,
                agent.speed_counter.distance * cell_length,
                agent.malfunction_handler.malfunction_down_counter,
            )
            assert ours == theirs, f"step {env._elapsed_steps}, train {handle}"
            assert abs(record.reward - sum(env.rewards_dict[handle].values())) < 1e-9
            if record.deadlocked:
                assert stuck_at.setdefault(handle, place) == place, "a train was called deadlocked, and moved"
        assert twin.clock[0].over == env.dones["__all__"]
    # A late arrival at a stop and an early departure can tie, so those two are compared as a sum.
    np.testing.assert_allclose(twin.penalties[:, :5], mirror.episode.penalties[:, :5], atol=1e-9)
    np.testing.assert_allclose(twin.penalties.sum(axis=1), mirror.episode.penalties.sum(axis=1), atol=1e-9)
