"""Reading what is fixed in a `RailEnv` (track, timetable, rules) into an `Episode`."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flatland.core.effects_generator import EffectsGenerator, MultiEffectsGeneratorWrapped
from flatland.envs.malfunction_effects_generators import (
    IntermediateStopMalfunctionEffectsGenerator,
    MalfunctionEffectsGenerator,
)
from flatland.envs.malfunction_generators import ParamMalfunctionGen
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError
from reinforcement_learning.railway.episode import (
    CLOCK,
    DISRUPTION,
    NEVER,
    PENALTY_NAMES,
    PLATFORM,
    STOP_RECORD,
    UNREACHABLE,
    Episode,
    free_resources,
    new_trains,
)
from reinforcement_learning.railway.network import Network, Place
from reinforcement_learning.railway.tariffs import is_modelled, tariff_of

_FINEST_CELL = 10**12  # Keeps cells times this within 64 bits.


class Call(NamedTuple):
    """An intermediate stop."""

    platforms: Sequence[Place]
    latest_arrival: int
    earliest_departure: int


class Service(NamedTuple):
    """One train's timetable."""

    start: Place
    targets: Sequence[Place]
    speed: Fraction
    earliest_departure: int
    latest_arrival: int
    calls: Sequence[Call] = ()


def read_scenario(env: RailEnv) -> tuple[Network, Episode]:
    """The episode as it is before its first step."""
    services = [service_of(agent) for agent in env.agents]
    network = Network(env.rail.grid, env.resource_map.level_free_positions, [s.start for s in services])
    if env._max_episode_steps is None:
        raise KitError("This environment has no step limit yet. Call its reset() first.")
    clock = new_clock(env._max_episode_steps, min(_cell_length(env), _FINEST_CELL))
    clock["acceleration"] = round(Fraction(env.acceleration_delta) * int(clock[0].cell_length))
    clock["braking"] = round(-Fraction(env.braking_delta) * int(clock[0].cell_length))
    disruptions = [found for effect in _effects(env.effects_generator) if (found := _disruption_of(effect))]
    return network, build_episode(
        network, services, clock, disruption_array(disruptions), tariff_of(env.rewards)
    )


def unmodelled_features(env: RailEnv) -> list[str]:
    """What the compiled simulator would get wrong about this environment."""
    features = [
        f"the effects generator {type(effect).__name__}"
        for effect in _effects(env.effects_generator)
        if _disruption_of(effect) is None
    ]
    if not is_modelled(env.rewards):
        features.append(f"the reward class {type(env.rewards).__name__}")
    if not env.remove_agents_at_target:
        features.append("trains that stay at their target")
    if _cell_length(env) > _FINEST_CELL:
        features.append("speeds that are not simple fractions")
    return features


def forget_drawn_malfunctions(env: RailEnv) -> None:
    """A saved environment may hold its breakdowns drawn in advance, which a new seed would not change."""
    for effect in _effects(env.effects_generator):
        generator = getattr(effect, "malfunction_generator", None)
        if isinstance(generator, ParamMalfunctionGen):
            generator._cached_rand = generator._cached_broken = None


def new_clock(step_limit: int, cell_length: int) -> np.ndarray:
    """At step 0, for trains that start and stop at once."""
    clock = np.zeros(1, CLOCK)
    clock["step_limit"] = step_limit
    clock["cell_length"] = clock["acceleration"] = clock["braking"] = cell_length
    return clock


def disruption(
    rate: float, shortest: int, longest: int, first_step: int = 0, at_stops: bool = False
) -> tuple:
    return (-math.expm1(-max(rate, 0)), shortest, longest, first_step, at_stops)


def disruption_array(disruptions: Sequence[tuple]) -> np.ndarray:
    return np.array([record for record in disruptions if record[0] > 0], DISRUPTION)


def build_episode(
    network: Network,
    services: Sequence[Service],
    clock: np.ndarray,
    disruptions: np.ndarray,
    tariff: np.ndarray,
) -> Episode:
    # A goal is its nodes and the goal that follows, as the best platform depends on where one goes next.
    goals: dict[tuple[tuple[int, ...], int], int] = {}
    trains = new_trains(len(services))
    stops: list[tuple] = []
    platforms: list[tuple] = []
    for train, service in zip(trains, services, strict=True):
        train.start = network.node_of[service.start]
        targets = network.nodes_at(service.targets)
        train.goal = goals.setdefault((targets, -1), len(goals))
        train.target_cell = network.nodes[network.node_of[service.targets[0]]].cell if targets else -1
        train.earliest_departure = min(service.earliest_departure, NEVER)
        train.latest_arrival = min(service.latest_arrival, NEVER)
        train.speed = train.max_speed = round(service.speed * int(clock[0].cell_length))

        chain = [int(train.goal)]
        for call in reversed(service.calls):
            chain.insert(0, goals.setdefault((network.nodes_at(call.platforms), chain[0]), len(goals)))
        train.first_stop, train.end_stop = len(stops), len(stops) + len(service.calls)
        for call, goal in zip(service.calls, chain, strict=False):
            first_platform = len(platforms)
            platforms += [(node, 0, False, False, 0, 0) for node in network.nodes_at(call.platforms)]
            stops.append(
                (goal, call.latest_arrival, call.earliest_departure, first_platform, len(platforms), 0)
            )

    episode = Episode(
        nodes=network.nodes,
        sections=network.sections,
        distances=network.distances_to([nodes for nodes, _ in goals]),
        stops=np.array(stops, STOP_RECORD),
        disruptions=disruptions,
        tariff=tariff,
        clock=clock,
        trains=trains,
        platforms=np.array(platforms, PLATFORM),
        resources=free_resources(network.nodes),
        penalties=np.zeros((len(trains), len(PENALTY_NAMES))),
    )
    _measure_onward_distances(episode)
    return episode


def _measure_onward_distances(episode: Episode) -> None:
    for train in episode.trains:
        goal, onward = train.goal, 0
        for stop in episode.stops[train.first_stop : train.end_stop][::-1]:
            nodes = episode.platforms["node"][stop.first_platform : stop.end_platform]
            stop.onward = min(onward + episode.distances[goal, nodes].min(initial=UNREACHABLE), UNREACHABLE)
            if stop.onward < UNREACHABLE:  # Nobody is sent by way of a stop with no way on.
                goal, onward = stop.goal, stop.onward


def _place(cell: Any, heading: Any) -> Place:
    return (int(cell[0]), int(cell[1])), int(heading)


def service_of(agent: Any) -> Service:
    windows = zip(
        agent.waypoints[1:-1],
        (agent.waypoints_latest_arrival or [])[1:-1],
        (agent.waypoints_earliest_departure or [])[1:-1],
        strict=False,
    )
    calls = [
        Call(
            [_place(option.position, option.direction) for option in options if option.direction is not None],
            NEVER if latest is None else min(int(latest), NEVER),
            int(earliest or 0),
        )
        for options, latest, earliest in windows
    ]
    return Service(
        start=_place(*agent.initial_configuration),
        targets=[_place(*target) for target in agent.targets],
        speed=agent.speed_counter.max_speed,
        earliest_departure=int(agent.earliest_departure or 0),
        latest_arrival=NEVER if agent.latest_arrival is None else int(agent.latest_arrival),
        calls=calls,
    )


def _cell_length(env: RailEnv) -> int:
    amounts = [env.acceleration_delta, env.braking_delta]
    for agent in env.agents:
        amounts += [agent.speed_counter.max_speed, agent.speed_counter.speed, agent.speed_counter.distance]
    return math.lcm(*(Fraction(amount).denominator for amount in amounts))


def _effects(generator: Any) -> Iterator[Any]:
    """The effects generators that change the episode, in the order in which they run."""
    if type(generator) is MultiEffectsGeneratorWrapped:
        for inner in generator.effects_generators:
            yield from _effects(inner)
    elif type(generator) is EffectsGenerator:
        if any(vars(generator).values()):  # Without hooks it does nothing.
            yield generator
    elif type(generator).__name__ != "RecordStepsEffectsGenerator":  # By name: it is new in 4.3.
        yield generator


def _disruption_of(effect: Any) -> tuple | None:
    if type(effect) is IntermediateStopMalfunctionEffectsGenerator:
        rate, shortest, longest = effect._malfunction_generator.get_process_data()
        return disruption(rate, shortest, longest, effect._earliest_condition or 0, at_stops=True)
    if type(effect) is MalfunctionEffectsGenerator:
        generator = effect.malfunction_generator
        if getattr(type(generator), "generate", None) is ParamMalfunctionGen.generate:
            return disruption(*generator.get_process_data())
    return None
