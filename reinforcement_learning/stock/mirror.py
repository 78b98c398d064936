"""Keeping an `Episode` in step with a stock `RailEnv`, so that kernels can work on either."""

import numbers
from typing import Any

import numpy as np
from flatland.core.env_observation_builder import DummyObservationBuilder
from flatland.envs.rail_env import RailEnv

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
from reinforcement_learning.stock.internals import elapsed_steps, step_limit
from reinforcement_learning.stock.reader import fixed_facts, read_scenario
from reinforcement_learning.stock.reward_classes import is_modelled, visit_log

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
    """Reads an environment's present state. It never looks at its random state."""

    def __init__(self, env: RailEnv) -> None:
        self.env = env
        self._agents, self._resets, self._resource_map = env.agents, env.num_resets, env.resource_map
        self._first_step = elapsed_steps(env)
        self._paid: list[Any] = []  # By a reward class that the twin does not know.
        self._read_railway()

    def follows(self, env: RailEnv) -> bool:
        """False once `env` is another environment, or has begun another episode."""
        same = env is self.env and env.agents is self._agents and env.resource_map is self._resource_map
        same = same and env.num_resets == self._resets and len(env.agents) == len(self.episode.trains)
        return same and elapsed_steps(env) >= self.episode.clock[0].step

    def update(self) -> bool:
        """True if the track or a timetable has changed. Then `episode` is a new one, with other nodes."""
        if fixed_facts(self.env) == self._facts:
            self._read_state()
            return False
        penalties = self.episode.penalties
        self._read_railway()
        self.episode.penalties[:] = penalties
        return True

    def _read_railway(self) -> None:
        self._facts = fixed_facts(self.env)
        arrivals = [self._arrival_place(agent) for agent in self._agents if agent.arrival_time is not None]
        self.network, self.episode = read_scenario(self.env, arrivals)
        self._read_state()
        self._recall_platform_visits()

    def _read_state(self) -> None:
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

    def step(self, actions: dict[int, int]) -> bool:
        """Step the environment, and record what it paid. Returns what `update` does."""
        # A user's builder is called apart from the step, so that its time counts as the policy's.
        builder, self.env.obs_builder = self.env.obs_builder, DummyObservationBuilder()
        _, rewards, _, _ = self.env.step(actions)
        self.env.obs_builder = builder
        has_changed, paid = self.update(), np.zeros_like(self.episode.penalties)
        for handle, reward in rewards.items():
            for kind, amount in reward.items() if isinstance(reward, dict) else [("", reward)]:
                if isinstance(amount, numbers.Real) and amount:
                    paid[handle, _KIND_OF.get(kind, OTHER)] += float(amount)
        self.episode.penalties[:] += paid
        if not is_modelled(self.env.rewards):
            self._paid += [rewards[handle] for handle in self.env.get_agent_handles()]
        return has_changed

    def normalised_reward(self) -> float | None:
        """The score by such a class, as flatland-rl's runner asks for it. Many give none."""
        score = self.env.rewards.normalize(
            *self._paid, num_agents=len(self._agents), max_episode_steps=step_limit(self.env)
        )
        return float(score) if isinstance(score, numbers.Real) else None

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
        return sum(map(_total, reward.values()))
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
