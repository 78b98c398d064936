"""Reading what steps do not change in a `RailEnv` (track, timetable, rules) into an `Episode`."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

from flatland.core.effects_generator import EffectsGenerator, MultiEffectsGeneratorWrapped
from flatland.envs.malfunction_effects_generators import (
    IntermediateStopMalfunctionEffectsGenerator,
    MalfunctionEffectsGenerator,
)
from flatland.envs.malfunction_generators import ParamMalfunctionGen
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError
from reinforcement_learning.railway.episode import NEVER, Episode
from reinforcement_learning.railway.malfunction_draws import Script
from reinforcement_learning.railway.network import Network, Place
from reinforcement_learning.railway.timetable import (
    Call,
    Service,
    build_episode,
    disruption,
    disruption_array,
    new_clock,
)
from reinforcement_learning.stock import internals
from reinforcement_learning.stock.reward_classes import is_modelled, reward_parameters_of
from reinforcement_learning.stock.scripted import ScriptedBreakdowns

MOST_STEPS = 1_000_000  # Of an episode, or of a malfunction.
_FINEST_CELL = 10**12  # Keeps cells times this within 64 bits.


def read_scenario(env: RailEnv, arrivals: Iterable[Any] = ()) -> tuple[Network, Episode]:
    """The episode as it is before its first step. `arrivals` are the places where trains have arrived."""
    services = [service_of(agent) for agent in env.agents]
    # The track may have closed under a train.
    places = filter(None, [*(agent.current_configuration for agent in env.agents), *arrivals])
    visited = [*(service.start for service in services), *(_place(*place) for place in places)]
    network = Network(env.rail.grid, env.resource_map.level_free_positions, visited)
    if (step_limit := internals.step_limit(env)) is None:
        raise KitError("This environment has no step limit yet. Call its reset() first.")
    check_times(env, "This environment")
    clock = new_clock(step_limit, min(_cell_length(env), _FINEST_CELL))
    clock["acceleration"] = round(Fraction(env.acceleration_delta) * int(clock[0].cell_length))
    clock["braking"] = round(-Fraction(env.braking_delta) * int(clock[0].cell_length))
    disruptions, rewards = disruption_array(_disruptions_in(env)), reward_parameters_of(env.rewards)
    return network, build_episode(network, services, clock, disruptions, rewards)


def fixed_facts(env: RailEnv) -> tuple:
    """A copy of what `read_scenario` reads, quick enough to be compared at every step."""
    timetables = [
        (
            agent.initial_configuration,
            agent.earliest_departure,
            agent.latest_arrival,
            agent.speed_counter.max_speed,
            set(agent.targets),
            list(map(tuple, agent.waypoints)),
            tuple(agent.waypoints_earliest_departure or ()),
            tuple(agent.waypoints_latest_arrival or ()),
        )
        for agent in env.agents
    ]
    track = env.rail.grid.tobytes(), set(env.resource_map.level_free_positions)
    return track, timetables, internals.step_limit(env), env.rewards


def check_times(env: RailEnv, name: str) -> None:
    """Kernels count steps in 32 bits, and a score is a share of the step limit."""
    step_limit = internals.step_limit(env) or 0
    if not 0 < step_limit <= MOST_STEPS:
        raise KitError(f"{name} has a step limit of {step_limit:,}. Give it one from 1 to {MOST_STEPS:,}.")
    lengths = [longest for _, _, longest, *_ in _disruptions_in(env)]
    lengths += [agent.malfunction_handler.malfunction_down_counter - 1 for agent in env.agents]
    lengths += [steps for *_, steps in script_of(env)]
    if max(lengths, default=0) > MOST_STEPS:
        raise KitError(f"{name} has malfunctions of {max(lengths):,} steps. Keep them to {MOST_STEPS:,}.")


def unmodelled_features(env: RailEnv) -> list[str]:
    """What the compiled simulator would get wrong about this environment."""
    features = [
        f"the effects generator {type(effect).__name__}"
        for effect in effects_of(env.effects_generator)
        if _disruption_of(effect) is None and type(effect) is not ScriptedBreakdowns
    ]
    if not is_modelled(env.rewards):
        features.append(f"the reward class {type(env.rewards).__name__}")
    if not env.remove_agents_at_target:
        features.append("trains that stay at their target")
    if _cell_length(env) > _FINEST_CELL:
        features.append("speeds that are not simple fractions")
    if any(abs(time) > NEVER or time != int(time) for time in _times_in(env)):
        features.append("times that are fractions, or too large")
    return features


def _times_in(env: RailEnv) -> list[Any]:
    times = [internals.step_limit(env)]
    for agent in env.agents:
        times += [agent.earliest_departure, agent.latest_arrival]
        times += [*(agent.waypoints_earliest_departure or ()), *(agent.waypoints_latest_arrival or ())]
    return [time for time in times if time is not None]


def reseed(env: RailEnv, seed: int) -> None:
    """Give it other malfunctions. A saved environment may hold some drawn in advance, so those go too."""
    internals.seed(env, seed)
    for effect in effects_of(env.effects_generator):
        generator = getattr(effect, "malfunction_generator", None)
        if isinstance(generator, ParamMalfunctionGen):
            internals.forget_drawn_numbers(generator)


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
            min(int(earliest or 0), NEVER),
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


def effects_of(generator: Any) -> Iterator[Any]:
    """The effects generators that change the episode, in the order in which they run."""
    if type(generator) is MultiEffectsGeneratorWrapped:
        for inner in generator.effects_generators:
            yield from effects_of(inner)
    elif type(generator) is EffectsGenerator:
        if any(vars(generator).values()):  # Without hooks it does nothing.
            yield generator
    elif type(generator).__name__ != "RecordStepsEffectsGenerator":  # By name: it is new in 4.3.
        yield generator


def script_of(env: RailEnv) -> Script:
    scripted = (effect for effect in effects_of(env.effects_generator) if type(effect) is ScriptedBreakdowns)
    return tuple(breakdown for effect in scripted for breakdown in effect.script)


def _disruptions_in(env: RailEnv) -> list[tuple]:
    return list(filter(None, map(_disruption_of, effects_of(env.effects_generator))))


def _disruption_of(effect: Any) -> tuple | None:
    if type(effect) is IntermediateStopMalfunctionEffectsGenerator:
        generator, first_step = internals.stop_delay_settings(effect)
        rate, shortest, longest = generator.get_process_data()
        return disruption(rate, shortest, longest, first_step, at_stops=True)
    if type(effect) is MalfunctionEffectsGenerator:
        generator = effect.malfunction_generator
        if getattr(type(generator), "generate", None) is ParamMalfunctionGen.generate:
            return disruption(*generator.get_process_data())
    return None
