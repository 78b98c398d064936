"""From a timetable on the competition's map to an episode, on either engine."""

from abc import abstractmethod
from collections.abc import Sequence
from fractions import Fraction

from flatland.core.env_observation_builder import DummyObservationBuilder
from flatland.core.grid.grid_resource_map import GridResourceMap
from flatland.envs.malfunction_effects_generators import IntermediateStopMalfunctionEffectsGenerator
from flatland.envs.malfunction_generators import MalfunctionParameters, ParamMalfunctionGen
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_generators import rail_from_grid_transition_map
from flatland.envs.rail_trainrun_data_structures import Waypoint
from flatland.envs.timetable_utils import Line, Timetable

from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.railway.timetable import (
    Service,
    build_episode,
    disruption,
    disruption_array,
    new_clock,
)
from reinforcement_learning.scenarios.ecml.competition_map import CompetitionMap
from reinforcement_learning.scenarios.sources import EpisodeKey, Source, seed_of
from reinforcement_learning.stock.reward_classes import named_reward_parameters, new_rewards

SPEEDS = (Fraction(1), Fraction(4, 5), Fraction(3, 5), Fraction(1, 2))
STOP_DELAYS = (0.1, 2, 5)  # Rate, shortest and longest, as on the public map.


class EcmlSource(Source):
    """One level. Its five scenarios are the levels of a test. A subclass draws the timetable."""

    default_levels = 5

    def __init__(
        self,
        competition_map: CompetitionMap,
        number: int,
        train_counts: Sequence[int],
        breakdowns: tuple[int, int, int],
        stop_delays: bool,
    ) -> None:
        """`breakdowns` are the mean steps between a train's, or 0, and their least and most steps."""
        self.map, self.number, self.name = competition_map, number, f"Test_{number}"
        self.train_count, self._train_counts = max(train_counts), train_counts
        self._breakdowns = (1 / breakdowns[0] if breakdowns[0] else 0.0, *breakdowns[1:])
        self._stop_delays = stop_delays

    @property
    def fewest_trains(self) -> int:
        return min(self._train_counts)

    @abstractmethod
    def _timetable(self, key: EpisodeKey) -> tuple[list[Service], int]:
        """With its step limit."""

    def draw_episode(self, key: EpisodeKey, rewards: str) -> Episode:
        services, step_limit = self._timetable(key)
        clock = new_clock(step_limit, cell_length=10)
        clock["random"] = key.draw
        has_delays = self._stop_delays and self.breakdowns.interval != 0
        delays = [disruption(*STOP_DELAYS, at_stops=True)] if has_delays else []
        disruptions = disruption_array([*delays, disruption(*self.breakdowns.process(*self._breakdowns))])
        return build_episode(self.map.network, services, clock, disruptions, named_reward_parameters(rewards))

    def open_env(self, key: EpisodeKey, rewards: str) -> RailEnv:
        services, step_limit = self._timetable(key)
        waypoints, departures, arrivals = {}, [], []
        for handle, (start, targets, _, departure, arrival, calls) in enumerate(services):
            line = [start], *(call.platforms for call in calls), targets
            waypoints[handle] = [[Waypoint(*place) for place in places] for places in line]
            departures.append([departure, *(call.earliest_departure for call in calls), None])
            arrivals.append([None, *(call.latest_arrival for call in calls), arrival])
        timetable = Timetable(departures, arrivals, step_limit)
        delays = IntermediateStopMalfunctionEffectsGenerator(*STOP_DELAYS) if self._stop_delays else None
        public = self.map.env
        env = RailEnv(
            width=public.width,
            height=public.height,
            rail_generator=rail_from_grid_transition_map(public.rail),
            line_generator=lambda *_: Line(waypoints, [service.speed for service in services]),
            timetable_generator=lambda *_: timetable,
            number_of_agents=len(services),
            obs_builder_object=DummyObservationBuilder(),
            malfunction_generator=ParamMalfunctionGen(MalfunctionParameters(*self._breakdowns)),
            effects_generator=delays,
            rewards=new_rewards(rewards),
        )
        env.reset(random_seed=seed_of(self.number, key) + key.draw)
        # A reset forgets the level-free crossings.
        env.resource_map = GridResourceMap(set(public.resource_map.level_free_positions))
        return self.breakdowns.set_in(env)
