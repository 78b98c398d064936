"""Environments, drivers and data shared by the tests."""

import os
import socket
import subprocess
import sys
import time
import warnings
from fractions import Fraction
from functools import cache
from pathlib import Path

import flatland
import numpy as np
import pytest
from flatland.core.env_observation_builder import DummyObservationBuilder
from flatland.env_generation.env_generator import env_generator
from flatland.envs.line_generators import Line
from flatland.envs.malfunction_effects_generators import IntermediateStopMalfunctionEffectsGenerator
from flatland.envs.malfunction_generators import MalfunctionParameters, ParamMalfunctionGen
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_generators import rail_from_grid_transition_map
from flatland.envs.rail_grid_transition_map import RailGridTransitionMap
from flatland.envs.rail_trainrun_data_structures import Waypoint
from flatland.envs.timetable_utils import Timetable

from reinforcement_learning.cli.train import read_train_flags
from reinforcement_learning.common.settings import flag
from reinforcement_learning.envs.engines import CompiledEngine, StockEngine
from reinforcement_learning.evaluation import scoring
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.spec import PolicySettings, parse_policy
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.scenarios.sources import EpisodeKey, OpenEnv, Purpose
from reinforcement_learning.stock.reward_classes import new_rewards
from reinforcement_learning.training.setup import read_setup

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("FLATLAND_KIT_DATA", ROOT.parent / "shared" / "data"))
NORTH, EAST, SOUTH, WEST = range(4)
EXAMPLES = ROOT / "docs" / "examples"
SMALL_FLAGS = {
    "suite": "quick",
    "maps": 3,
    "concurrent_trains": 256,
    "n_evaluation_episodes": 3,
    "final_levels": 0,
}
SMALL_RUN = tuple(word for name, value in SMALL_FLAGS.items() for word in (flag(name), value))
RELEASED_PPO = ROOT / "tests/release/shipped-ppo.pt"  # As shipped at 9860b91. It still jams.
PIN = ("--flatland", flatland.__version__)
OWN_CODE = (
    *("--observation", "neighbours", "--network", "docs.examples.my_network:Transformer", "--width", 8),
    *("--features", "docs.examples.my_kernels:rivals,docs.examples.my_kernels:free_track"),
    *("--reward-terms", "docs.examples.my_kernels:standing_costs"),
)


def require(available, reason):
    """Skip on a user's machine, but never in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def data_path(name):
    require((DATA / name).exists(), f"needs the public file {name}: set FLATLAND_KIT_DATA to its folder")
    return DATA / name


def setup_of(*arguments):
    return read_setup(read_train_flags([str(argument) for argument in arguments]))


def settings_of(arguments):
    setup = setup_of(*arguments)
    return setup.run, setup.recipe.config, setup.folder


def spec_of(policy, **flags):
    return parse_policy(policy, PolicySettings.parse(flags))


def player_of(policy, **flags):
    return load(spec_of(policy, **flags))


def kit_command(*arguments):
    return [sys.executable, "-m", "reinforcement_learning", *map(str, arguments)]


def child_environment(**variables):
    return {**os.environ, "PYTHONPATH": str(ROOT), **variables}


def run_kit(*arguments, cwd=None, **variables):
    return subprocess.run(
        kit_command(*arguments), cwd=cwd, env=child_environment(**variables), capture_output=True, text=True
    )


def generate_env(**options):
    options = {"max_rail_pairs_in_city": 2, "obs_builder_object": DummyObservationBuilder(), **options}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return env_generator(**options)[0]


def varied_env(seed, gradual_speeds=True, **options):
    """A generated environment whose kind (speeds, crossings, stops, rewards) follows from the seed."""
    random = np.random.default_rng(seed)
    speeds = [None, {1.0: 1.0}, {1.0: 0.25, 0.8: 0.25, 0.6: 0.25, 0.5: 0.25}][random.integers(3)]
    chosen = {
        "n_agents": int(random.choice([3, 10, 25])),
        "x_dim": int(random.choice([30, 36])),
        "y_dim": int(random.choice([30, 40])),
        "n_cities": int(random.integers(2, 6)),
        "p_level_free": float(random.choice([0, 0.7])),
        "malfunction_interval": int(random.choice([0, 30, 300])),
        "malfunction_duration_min": 1,
        "malfunction_duration_max": int(random.choice([4, 25])),
        "speed_ratios": speeds,
        "line_length": int(random.choice([2, 2, 3, 4])),
        "rewards": new_rewards(random.choice(["default", "ecml2026"])),
    }
    if flatland.__version__ == "4.2.6":  # It crashes at generated crossings. The public map has some too.
        chosen["p_level_free"] = 0.0
    if random.random() < 0.4:
        chosen["effects_generator"] = IntermediateStopMalfunctionEffectsGenerator(0.1, 2, 5)
    if random.random() < 0.35 and gradual_speeds:
        chosen["acceleration_delta"] = Fraction(1, int(random.choice([2, 5])))
        chosen["braking_delta"] = -Fraction(1, int(random.choice([1, 3])))
    for attempt in range(20):
        try:
            return generate_env(seed=seed + 100_000 * attempt, **{**chosen, **options})
        except IndexError:  # flatland-rl's generator often fails on lines with stops.
            continue
    raise AssertionError("no environment could be generated")


def grid_of(*tracks, shape):
    """Lay tracks, each a list of corner cells. A track that ends in the open gets a buffer stop."""
    grid = np.zeros(shape, np.uint16)

    def allow(cell, heading_in, heading_out):
        grid[cell] |= 1 << (15 - 4 * heading_in - heading_out)

    ends = []
    for corners in tracks:
        cells, headings = [corners[0]], []
        for corner in corners[1:]:
            while cells[-1] != corner:
                offset = tuple(int(x) for x in np.sign(np.subtract(corner, cells[-1])))
                headings.append([(-1, 0), (0, 1), (1, 0), (0, -1)].index(offset))
                cells.append((cells[-1][0] + offset[0], cells[-1][1] + offset[1]))
        for cell, before, after in zip(cells[1:], headings, headings[1:], strict=False):
            allow(cell, before, after)
            allow(cell, (after + 2) % 4, (before + 2) % 4)
        ends += [(cells[0], (headings[0] + 2) % 4), (cells[-1], headings[-1])]
    for cell, heading in [end for end in ends if not grid[end[0]]]:
        allow(cell, heading, (heading + 2) % 4)
    return grid


LINE = grid_of([(0, 0), (0, 11)], shape=(1, 12))
# A single line with dead ends, and a loop in the middle that is entered over symmetric switches.
LOOP = grid_of(
    [(1, 0), (1, 4), (0, 4), (0, 9), (1, 9), (1, 13)],
    [(1, 0), (1, 4), (2, 4), (2, 9), (1, 9), (1, 13)],
    shape=(3, 14),
)


def train(start, heading, target, speed=1.0, departs=0, due=100, stops=()):
    """`stops` are (platforms, latest arrival, earliest departure), a platform being (cell, heading)."""
    return {"start": start, "heading": heading, "target": target, "speed": speed, "departs": departs,
            "due": due, "stops": stops}  # fmt: skip


def drawn_env(grid, trains, step_limit=100, rewards="default", breakdowns=(0.0, 0, 0), seed=1, **options):
    rail = RailGridTransitionMap(grid.shape[1], grid.shape[0], grid=grid)
    waypoints = {
        handle: [
            [Waypoint(spec["start"], spec["heading"])],
            *([Waypoint(*platform) for platform in stop[0]] for stop in spec["stops"]),
            [Waypoint(spec["target"], heading) for heading in range(4)],
        ]
        for handle, spec in enumerate(trains)
    }
    timetable = Timetable(
        earliest_departures=[[t["departs"], *(stop[2] for stop in t["stops"]), None] for t in trains],
        latest_arrivals=[[None, *(stop[1] for stop in t["stops"]), t["due"]] for t in trains],
        max_episode_steps=step_limit,
    )
    env = RailEnv(
        width=grid.shape[1],
        height=grid.shape[0],
        rail_generator=rail_from_grid_transition_map(rail),
        line_generator=lambda *_: Line(waypoints, [spec["speed"] for spec in trains]),
        timetable_generator=lambda *_: timetable,
        number_of_agents=len(trains),
        malfunction_generator=ParamMalfunctionGen(MalfunctionParameters(*breakdowns)),
        rewards=new_rewards(rewards),
        **{"obs_builder_object": DummyObservationBuilder(), **options},
    )
    env.reset(random_seed=seed)
    return env


def crowded_loop(seed, trains=6, **options):
    """Random trains, some with a stop, on the map with dead ends and symmetric switches."""
    random = np.random.default_rng(seed)
    cells = [(1, 1), (1, 2), (1, 11), (1, 12), (0, 6), (0, 7), (2, 6), (2, 7)]
    specs = []
    for _ in range(trains):
        start, target = (cells[index] for index in random.choice(len(cells), 2, replace=False))
        departs, heading = int(random.integers(30)), int(random.choice([EAST, WEST]))
        platforms = [((0, 5), heading), ((2, 5), heading)]
        stops = [(platforms, departs + 12, departs + 14)] if random.random() < 0.4 else []
        speed = float(random.choice([1, 0.8, 0.6, 0.5, 0.33]))
        specs.append(train(start, heading, target, speed, departs, departs + 50, stops))
    return drawn_env(LOOP, specs, **{"step_limit": 200, "seed": seed, **options})


def choose_actions(episode, style, random):
    """`random` and `invalid` actions, or `sensible` ones: towards the next stop, with a halt now and then."""
    count = len(episode.trains)
    if style == "random":
        return random.choice(5, count, p=[0.1, 0.2, 0.4, 0.2, 0.1])
    if style == "invalid":  # Numbers that are no action, and mostly ones that a switch refuses.
        return random.choice([0, 2, 2, 2, 4, 7, -1, 1], count)
    actions = np.full(count, 2)
    for handle, record in enumerate(episode.trains):
        node = record.start if record.node < 0 else record.node
        goals = [
            stop.goal
            for stop in episode.stops[record.first_stop : record.end_stop]
            if not episode.platforms["halted"][stop.first_platform : stop.end_platform].any()
        ]
        distances = episode.distances[[*goals, record.goal][0]]
        options = episode.nodes[node].after_action
        actions[handle] = 1 + min(
            (1, 0, 2), key=lambda turn: np.inf if options[turn] < 0 else distances[options[turn]]
        )
        if random.random() < (0.7 if distances[node] == 0 else 0.03):
            actions[handle] = 4
    return actions


def play(player, env):
    """In this stock environment."""
    return scoring.play(player, OpenEnv(env).case(), "default", StockEngine)[0]


def save_env(env, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    RailEnvPersister.save(env, str(path))
    return path


def metrics_of(folder, kind="training"):
    return RunFolder(folder).read_metrics(kind)


def same_weights(*runs):
    first, second = (Checkpoint.read(run / "last.pt").weights for run in runs)
    return all(np.array_equal(first[name], second[name]) for name in first)


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


RULES = ("shortest-path", "fixed-rule")


def twin_score(policy, count=60, **episodes):
    """The mean over episodes that no run trains on. They share two maps a test, which is quick."""
    choice = EpisodeSettings(**episodes)
    sources = choice.sources()
    cases = [
        (sources[n % len(sources)], EpisodeKey(Purpose.EVALUATION, n // len(sources) % 2, n))
        for n in range(count)
    ]
    outcomes = player_of(str(policy)).play(cases, choice.reward_name, CompiledEngine)
    return np.mean([outcome.score for outcome in outcomes])


@cache
def best_rules_score(count=60, rules=RULES, **episodes):
    return max(twin_score(rule, count, **episodes) for rule in rules)
