"""Where episodes come from. A source gives them as stock environments, or as arrays for the twin."""

import enum
import math
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from flatland.core.env_observation_builder import DummyObservationBuilder
from flatland.env_generation.env_generator import env_generator
from flatland.envs.rail_env import RailEnv
from flatland.envs.step_utils.speed_counter import SpeedCounter

from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.railway.episode import (
    PENALTY_NAMES,
    PLATFORM,
    STOP_RECORD,
    Episode,
    copy_episode,
    free_resources,
    new_trains,
)
from reinforcement_learning.railway.malfunction_draws import Script
from reinforcement_learning.railway.timetable import disruption, disruption_array, new_clock
from reinforcement_learning.scenarios.env_files import EnvFile, check_stock_memory
from reinforcement_learning.scenarios.map_pool import MapRecipe, PooledMap, load_or_generate
from reinforcement_learning.scenarios.timetables import SPEED_SHARE, draw_timetable
from reinforcement_learning.stock.breakdowns import Breakdowns
from reinforcement_learning.stock.internals import forget_other_maps, repeatable_maps
from reinforcement_learning.stock.mirror import Mirror
from reinforcement_learning.stock.reader import reseed, script_of, unmodelled_features
from reinforcement_learning.stock.reward_classes import named_reward_parameters, new_rewards

SEEDS_PER_PURPOSE = 10**9
MOST_LEVELS = 10**6  # Each source has so many seeds for each purpose.


class Purpose(enum.IntEnum):
    """Each purpose has a range of seeds to itself."""

    TRAINING = 1
    SELECTION = 2
    EVALUATION = 3


class EpisodeKey(NamedTuple):
    """All that decides an episode of a source."""

    purpose: Purpose
    level: int  # Picks the map.
    draw: int = 0  # Picks the malfunctions, and in the twin a generated episode's timetable too.


class Source(ABC):
    name: str  # Results are grouped under it.
    train_count: int  # The most that an episode has.
    default_levels = 10
    has_deadlines = True
    fixed_levels: int | None = None  # How many episodes it has to evaluate, if that is not a choice.
    breakdowns = Breakdowns()  # What the user has set. That is done before its first episode.

    @property
    def fewest_trains(self) -> int:
        return self.train_count

    @property
    def has_breakdowns(self) -> bool:
        """Random ones, so that two draws of one episode differ."""
        return True

    def script(self) -> Script:
        return self.breakdowns.script

    @abstractmethod
    def open_env(self, key: EpisodeKey, rewards: str) -> RailEnv: ...

    @abstractmethod
    def draw_episode(self, key: EpisodeKey, rewards: str) -> Episode: ...

    def redraw_episode(self, used: Episode, key: EpisodeKey) -> bool:
        """Draw into the arrays of an earlier episode, which is faster. False if they do not fit."""
        return False

    def identity(self, key: EpisodeKey) -> tuple:
        """All that decides the stock episode, as plain data. It is cached under that."""
        raise NotImplementedError

    def episode_name(self, key: EpisodeKey) -> str:
        return f"{self.name}/Level_{key.level}"

    def unmodelled_features(self) -> list[str]:
        return []

    def map_for(self, key: EpisodeKey) -> tuple[MapRecipe, int] | None:
        """The pooled map, with its seed, that `draw_episode` will need."""
        return None


Case = tuple[Source, EpisodeKey]


class OpenEnv(Source):
    """An environment that somebody else has made, such as a competition's runner."""

    name = "environment"

    def __init__(self, env: RailEnv) -> None:
        self.env, self.train_count = env, len(env.agents)

    def open_env(self, key: EpisodeKey, rewards: str) -> RailEnv:
        return self.env

    def draw_episode(self, key: EpisodeKey, rewards: str) -> Episode:
        return Mirror(self.env).episode

    def case(self) -> Case:
        return self, EpisodeKey(Purpose.EVALUATION, 0)


def with_draw(name: str, key: EpisodeKey) -> str:
    """The name of a fixed episode that is played with other breakdowns."""
    return f"{name}/Draw_{key.draw}" if key.draw and key.purpose == Purpose.EVALUATION else name


def reseed_for(env: RailEnv, key: EpisodeKey) -> None:
    reseed(env, key.purpose * SEEDS_PER_PURPOSE + key.draw % SEEDS_PER_PURPOSE)


def seed_of(source_number: int, key: EpisodeKey) -> int:
    return key.purpose * SEEDS_PER_PURPOSE + source_number * MOST_LEVELS + key.level % MOST_LEVELS


@dataclass
class GeneratedSource(Source):
    """One test of flatland-rl's `env_generator`."""

    name: str
    number: int
    train_count: int
    recipe: MapRecipe
    malfunction_interval: int
    malfunction_steps: tuple[int, int] = (20, 50)
    speed_shares: tuple[tuple[float, float], ...] = ((1.0, 0.25), (0.5, 0.25), (0.33, 0.25), (0.25, 0.25))
    listed: tuple[tuple[str, int], ...] = ()  # The evaluation levels of a metadata.csv: name and seed.
    _maps: dict[int, PooledMap] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.fixed_levels = len(self.listed) or None

    def open_env(self, key: EpisodeKey, rewards: str) -> RailEnv:
        check_stock_memory(self.name, self.train_count, self.recipe.width * self.recipe.height)
        forget_other_maps()
        try:
            with repeatable_maps(), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # It warns whenever fewer cities fit than were asked for.
                env, _, _ = env_generator(
                    **self.generator_arguments(self._stock_seed(key)),
                    obs_builder_object=DummyObservationBuilder(),
                    rewards=new_rewards(rewards),
                )
        except ValueError as error:
            raise KitError(f"No map fits {self.name} ({first_line(error)}). Make it larger.") from error
        if self._is_redrawn(key):
            reseed_for(env, key)
        return self.breakdowns.set_in(env)

    def _is_redrawn(self, key: EpisodeKey) -> bool:
        return bool(self.listed and key.purpose == Purpose.EVALUATION and key.draw)

    @property
    def has_breakdowns(self) -> bool:
        return self._process()[0] > 0

    def _process(self) -> tuple[float, int, int]:
        rate = 1 / self.malfunction_interval if self.malfunction_interval else 0
        return self.breakdowns.process(rate, *self.malfunction_steps)

    def generator_arguments(self, seed: int) -> dict[str, Any]:
        """They are also the columns of a metadata.csv."""
        (_, shortest, longest), interval = self._process(), self.breakdowns.interval
        return {
            "n_agents": self.train_count,
            "x_dim": self.recipe.width,
            "y_dim": self.recipe.height,
            "n_cities": self.recipe.cities,
            "max_rail_pairs_in_city": self.recipe.rail_pairs_in_city,
            "max_rails_between_cities": self.recipe.rails_between_cities,
            "grid_mode": self.recipe.grid_mode,
            "malfunction_duration_min": shortest,
            "malfunction_duration_max": longest,
            "malfunction_interval": self.malfunction_interval if interval is None else interval,
            "speed_ratios": dict(self.speed_shares),
            "seed": seed,
        }

    def episode_name(self, key: EpisodeKey) -> str:
        if not self.listed:
            return super().episode_name(key)
        return with_draw(f"{self.name}/{self.listed[key.level][0]}", key)

    def identity(self, key: EpisodeKey) -> tuple:
        malfunctions = self.malfunction_interval, self.malfunction_steps, *self.breakdowns.identity()
        malfunctions += (key.draw,) if self._is_redrawn(key) else ()
        return self.train_count, self.recipe, malfunctions, self.speed_shares, self._stock_seed(key)

    def __getstate__(self) -> dict:
        return {**vars(self), "_maps": {}}  # Another process loads its own.

    def _stock_seed(self, key: EpisodeKey) -> int:
        if self.listed and key.purpose == Purpose.EVALUATION:
            return self.listed[key.level][1]
        # Each stock episode has a map of its own, so let the draw vary it too.
        return seed_of(self.number, key._replace(level=key.level + key.draw))

    def draw_episode(self, key: EpisodeKey, rewards: str) -> Episode:
        pooled, (cell_length, _, disruptions) = self._map(key), self._rules
        episode = Episode(
            nodes=pooled.nodes,
            sections=pooled.sections,
            distances=pooled.distances,
            stops=np.zeros(0, STOP_RECORD),
            disruptions=disruptions,
            reward_parameters=named_reward_parameters(rewards),
            clock=new_clock(0, cell_length),
            trains=new_trains(self.train_count),
            platforms=np.zeros(0, PLATFORM),
            resources=free_resources(pooled.nodes),
            penalties=np.zeros((self.train_count, len(PENALTY_NAMES))),
        )
        self.redraw_episode(episode, key)
        return episode

    def redraw_episode(self, used: Episode, key: EpisodeKey) -> bool:
        pooled = self._map(key)
        if used.nodes is not pooled.nodes:
            return False
        limit = 3 * int(8 * (self.recipe.width + self.recipe.height + self.train_count / len(pooled.cities)))
        draw_timetable(used, key.draw, pooled.cities, pooled.stations, self._rules[1], limit)
        return True

    def _map(self, key: EpisodeKey) -> PooledMap:
        seed = seed_of(self.number, key)
        if seed not in self._maps:
            self._maps[seed] = load_or_generate(self.recipe, seed)
        return self._maps[seed]

    def map_for(self, key: EpisodeKey) -> tuple[MapRecipe, int]:
        return self.recipe, seed_of(self.number, key)

    @cached_property
    def _rules(self) -> tuple[int, np.ndarray, np.ndarray]:
        exact = [(SpeedCounter(speed).max_speed, share) for speed, share in self.speed_shares]
        cell_length = math.lcm(*(speed.denominator for speed, _ in exact))
        speeds = np.array([(int(speed * cell_length), share) for speed, share in exact], SPEED_SHARE)
        return cell_length, speeds, disruption_array([disruption(*self._process())])


class FileSource(Source):
    """One environment file. Evaluation first plays it as it is. Other draws vary its malfunctions."""

    fixed_levels = 1

    def __init__(self, file: EnvFile, name: str, episode_name: str) -> None:
        self.file, self.name, self._episode_name = file, name, episode_name
        contents = file.read_environment()
        agents = contents.get("agents") or ()
        self.train_count = len(agents or contents["agents_static"])
        self.has_deadlines = any(getattr(agent, "latest_arrival", None) is not None for agent in agents)

    def open_env(self, key: EpisodeKey, rewards: str) -> RailEnv:
        env = self.file.open(new_rewards(rewards))
        if env.dones["__all__"]:
            raise KitError(f"{self.file} was saved after its episode had ended. Save it before that.")
        if key.purpose != Purpose.EVALUATION or key.draw:
            reseed_for(env, key)
        return self.breakdowns.set_in(env)

    def draw_episode(self, key: EpisodeKey, rewards: str) -> Episode:
        episode = copy_episode(self._as_loaded[0])
        episode.clock["random"] = key.draw
        return episode._replace(reward_parameters=named_reward_parameters(rewards))

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "_as_loaded"}

    def episode_name(self, key: EpisodeKey) -> str:
        return with_draw(self._episode_name, key)

    def identity(self, key: EpisodeKey) -> tuple:
        return self.digest, tuple(map(int, key)), *self.breakdowns.identity()

    @cached_property
    def digest(self) -> str:
        return self.file.digest()

    @property
    def has_breakdowns(self) -> bool:
        return bool((self._as_loaded[0].disruptions["probability"] > 1e-12).any())

    def unmodelled_features(self) -> list[str]:
        return self._as_loaded[1]

    def script(self) -> Script:
        return self._as_loaded[2]

    @cached_property
    def _as_loaded(self) -> tuple[Episode, list[str], Script]:
        env = self.open_env(EpisodeKey(Purpose.EVALUATION, 0), "default")
        return Mirror(env).episode, unmodelled_features(env), script_of(env)
