"""An observation of your own: an ordinary flatland-rl builder that returns a vector of one size."""

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder


class Compass(ObservationBuilder):
    """Whether the train is on the map, and which of left, forward and right bring it nearer its target."""

    stateless = True  # So the kit may leave out the trains that have no choice.

    def get(self, handle: int = 0) -> np.ndarray:
        agent = self.env.agents[handle]
        (row, column), heading = here = agent.current_configuration or agent.initial_configuration
        distances = self.env.distance_map.get()[handle]
        nearer = np.zeros(4)
        for (next_row, next_column), next_heading in self.env.rail.get_successor_configurations(here):
            turn = (next_heading - heading + 1) % 4
            nearer[turn] = distances[next_row, next_column, next_heading] < distances[row, column, heading]
        return np.append(nearer[:3], agent.current_configuration is not None)
