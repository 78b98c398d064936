"""Plain flatland-rl builders, as users write them."""

import time

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder


class Rows(ObservationBuilder):
    """One array with a row for each train, which RailEnv accepts."""

    def reset(self, *env):
        pass

    def get_many(self, handles=None):
        return np.array([[int(agent.state), agent.handle] for agent in self.env.agents], float)


class Lookout(ObservationBuilder):
    """A typical first builder: three values for each of left, forward and right, and four for the train."""

    stateless = True

    def get(self, handle=0):
        env, agent = self.env, self.env.agents[handle]
        here = agent.current_configuration or agent.initial_configuration
        distances = env.distance_map.get()[handle]
        headings = dict(other.current_configuration for other in env.agents if other.current_configuration)

        def to_go(node):
            return distances[(*node[0], node[1])]

        branches, exits = np.zeros((3, 3)), list(env.rail.get_successor_configurations(here))
        for node in exits:
            branch = branches[1 if len(exits) == 1 else (node[1] - here[1] + 1) % 4]
            branch[:2] = np.isfinite(to_go(node)), to_go(node) < to_go(here)
            for cells in range(25):
                if node[0] in headings:
                    branch[2] = (1 - cells / 25) * (0.3 if headings[node[0]] == node[1] else -1)
                    break
                node = min(env.rail.get_successor_configurations(node), key=to_go, default=node)
        limit, speed = env._max_episode_steps, float(agent.speed_counter.max_speed)
        slack = (agent.latest_arrival - env._elapsed_steps - min(to_go(here), limit) / speed) / limit
        own = (
            agent.current_configuration is not None,
            speed,
            max(slack, -1),
            len(headings) / (len(headings) + 15),
        )
        return np.append(branches, own)


class Counting(ObservationBuilder):
    """Notes how many trains it is asked about."""

    stateless = True
    asked = []  # noqa: RUF012

    def get_many(self, handles=None):
        self.asked.append(len(handles))
        return {handle: [handle, int(self.env.agents[handle].state)] for handle in handles}


class Crowd(ObservationBuilder):
    """A train's value depends on the other handles."""

    def get_many(self, handles=None):
        on_map = sum(self.env.agents[handle].current_configuration is not None for handle in handles)
        return {handle: [on_map] for handle in handles}


class Slow(Counting):
    def get_many(self, handles=None):
        if len(self.env.agents) == 50:
            print("validating", flush=True)
            time.sleep(0.5)
        return super().get_many(handles)


class Ticking(ObservationBuilder):
    """Keeps its own time, and finds itself through the environment."""

    def reset(self, *env):
        self.ticks = -1

    def get_many(self, handles=None):
        self.ticks += 1
        return {
            handle: [self.env.obs_builder.ticks, self.env._elapsed_steps, len(handles)] for handle in handles
        }


class TickingForEach(Ticking):
    get_many = ObservationBuilder.get_many

    def reset(self, *env):
        self.ticks = [-1] * len(self.env.agents)

    def get(self, handle=0):
        self.ticks[handle] += 1
        return [self.ticks[handle], self.env._elapsed_steps, len(self.env.agents)]


class WholeMap(ObservationBuilder):
    def get(self, handle=0):
        return (self.env.rail.grid > 0).ravel()


class OneOfThree(ObservationBuilder):
    def get(self, handle=0):
        return np.eye(3)[handle]


def make_builder(unused=None):
    return Ticking()


class LookoutForAll(Lookout):
    stateless = False
