"""Keeping an `Episode` in step with a stock `RailEnv`, so that kernels can work on either."""

import numbers
from typing import Any

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.compiler import jit
from reinforcement_learning.railway.deadlocks import mark_deadlocks
from reinforcement_learning.railway.episode import (
    CANCELLED,
    COLLISION,
    DONE,
    LATE,
    MOVING,
    NOT_ARRIVED,
    NOWHERE,
    OTHER,
    STOP_EARLY,
    STOP_LATE,
    STOP_MISSED,
    STOPPED,
    Episode,
)
from reinforcement_learning.railway.rewards import close_visit, note_platform_visits
from reinforcement_learning.railway.simulator import relocate
from reinforcement_learning.stock.internals import elapsed_steps
from reinforcement_learning.stock.reader import read_scenario
from reinforcement_learning.stock.reward_classes import visit_log

_KIND_OF = {
    "COLLISION": COLLISION,
    "TARGET_LATE_ARRIVAL": LATE,
    "CANCELLATION": CANCELLED,
    "TARGET_NOT_REACHED": NOT_ARRIVED,
    "INTERMEDIATE_NOT_SERVED": STOP_MISSED,
    "INTERMEDIATE_LATE_ARRIVAL": STOP_LATE,
    "INTERMEDIATE_EARLY_DEPARTURE": STOP_EARLY,
}


class Mirror:
    """Reads an environment's present state. It never writes to it, or looks at its random state."""

    def __init__(self, env: RailEnv) -> None:
        self.env = env
        self._agents, self._resets, self._resource_map = env.agents, env.num_resets, env.resource_map
        self.network, self.episode = read_scenario(env)
        self._first_step = elapsed_steps(env)
        self.update()
        self._recall_platform_visits()

    def follows(self, env: RailEnv) -> bool:
        """False once `env` is another environment, or has begun another episode."""
        same = env is self.env and env.agents is self._agents and env.resource_map is self._resource_map
        return same and env.num_resets == self._resets and elapsed_steps(env) >= self.episode.clock[0].step

    def update(self) -> None:
        clock, node_of = self.episode.clock[0], self.network.node_of
        clock.step, clock.over = elapsed_steps(self.env), self.env.dones["__all__"]
        cell_length = int(clock.cell_length)
        rows = []
        for agent in self._agents:
            speed, progress = agent.speed_counter.speed, agent.speed_counter.distance
            arrived = agent.arrival_time is not None
            rows.append((
                agent.state_machine.state,
                node_of[agent.current_configuration],
                speed.numerator * cell_length // speed.denominator,
                progress.numerator * cell_length // progress.denominator,
                agent.malfunction_handler.malfunction_down_counter,
                agent.arrival_time if arrived else 0,
                node_of[self._arrival_place(agent)] if arrived else NOWHERE,
            ))  # fmt: skip
        _take_over(self.episode, np.array(rows, np.int64).reshape(-1, 7))
        for handle, reward in self.env.rewards_dict.items() if clock.step > self._first_step else ():
            self.episode.trains["reward"][handle] = _total(reward)

    def step(self, actions: dict[int, int]) -> None:
        """Step the environment, and record what it paid."""
        _, rewards, _, _ = self.env.step(actions)
        self.update()
        paid = np.zeros_like(self.episode.penalties)
        for handle, reward in rewards.items():
            if isinstance(reward, dict):
                for kind, amount in reward.items():
                    if amount:
                        paid[handle, _KIND_OF.get(kind, OTHER)] += amount
            elif isinstance(reward, numbers.Real):
                paid[handle, OTHER] = reward
            else:
                raise KitError(f"{type(self.env.rewards).__name__} pays {reward!r}. It must pay a number.")
        self.episode.penalties[:] += paid

    @staticmethod
    def _arrival_place(agent: Any) -> Any:
        # flatland-rl 4.2 does not record in which heading a train arrived.
        return getattr(agent, "target_configuration", None) or min(agent.targets)

    def _recall_platform_visits(self) -> None:
        """In an episode that is under way, the reward object knows which stops were served."""
        visits = visit_log(self.env.rewards)
        if visits is None or not visits.states:
            return
        episode = self.episode
        for handle, train in enumerate(episode.trains):
            states, arrivals, departures = (
                {tuple(key) if isinstance(key, tuple) else (key.position, key.direction): value
                 for key, value in log.get(handle, {}).items()}
                for log in (visits.states, visits.arrivals, visits.departures)
            )  # fmt: skip
            for stop in episode.stops[train.first_stop : train.end_stop]:
                for platform in episode.platforms[stop.first_platform : stop.end_platform]:
                    place = self.network.places[platform.node]
                    platform.halted = STOPPED in states.get(place, ())
                    left = departures.get(place, [])
                    for visit, step in enumerate(arrivals.get(place, [])):
                        platform.entered = step
                        if visit < len(left):
                            close_visit(episode.reward_parameters[0], stop, platform, left[visit])


def _total(reward: Any) -> float:
    if isinstance(reward, dict):
        return sum(reward.values())
    return float(reward) if isinstance(reward, numbers.Real) else 0.0


def actions_of(episode: Episode) -> dict[int, int]:
    """The trains' actions, as `RailEnv.step` takes them."""
    return dict(enumerate(episode.trains["action"].tolist()))


@jit
def _take_over(episode: Episode, rows: np.ndarray) -> None:
    for handle in range(len(rows)):
        train, row = episode.trains[handle], rows[handle]
        previous_node = train.node
        train.state, train.speed, train.progress, train.malfunction = row[0], row[2], row[3], row[4]
        train.arrival_step, train.arrival_node = row[5], row[6]
        relocate(episode, handle, row[1] if MOVING <= train.state < DONE else NOWHERE)
        note_platform_visits(episode, train, previous_node)
    mark_deadlocks(episode)
