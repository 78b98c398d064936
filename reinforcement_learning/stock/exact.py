"""Copying a stock environment's episode with its random state, so that the twin gives identical results."""

import copy
from typing import Any, NamedTuple

import numpy as np
from flatland.envs.malfunction_effects_generators import IntermediateStopMalfunctionEffectsGenerator
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.railway.malfunction_draws import Generator, MalfunctionDraws
from reinforcement_learning.railway.network import Network
from reinforcement_learning.stock import internals
from reinforcement_learning.stock.mirror import Mirror
from reinforcement_learning.stock.reader import effects_of, script_of, unmodelled_features
from reinforcement_learning.stock.scripted import ScriptedBreakdowns


class ExactEpisode(NamedTuple):
    episode: Episode
    draws: MalfunctionDraws


def inexact_features(env: RailEnv) -> list[str]:
    """Why the twin's results might differ from this environment's."""
    features = unmodelled_features(env)
    if internals.elapsed_steps(env) > 0 and any(len(agent.waypoints) > 2 for agent in env.agents):
        features.append("stops in an episode that is already under way")
    return features


def read_exact_episode(env: RailEnv) -> ExactEpisode:
    """For an environment without `inexact_features`. It is left as it is."""
    mirror = Mirror(env)
    effects = [
        effect for effect in effects_of(env.effects_generator) if type(effect) is not ScriptedBreakdowns
    ]
    generators, waypoints = list(map(_generator_of, effects)), _waypoints(env, mirror.network)
    draws = MalfunctionDraws(copy.deepcopy(env.np_random), generators, waypoints, script_of(env))
    return ExactEpisode(mirror.episode, draws)


def _generator_of(effect: Any) -> Generator:
    at_stops = type(effect) is IntermediateStopMalfunctionEffectsGenerator
    stock, start = internals.stop_delay_settings(effect) if at_stops else (effect.malfunction_generator, 0)
    _, shortest, longest = stock.get_process_data()
    probability, position, numbers = internals.ring_of(stock)
    hits = None if numbers is None else np.flatnonzero(np.asarray(numbers) < probability)
    return Generator(float(probability), int(shortest), int(longest), start, at_stops, int(position), hits)


def _waypoints(env: RailEnv, network: Network) -> np.ndarray:
    places = [
        agent.handle * len(network.nodes) + network.node_of[place]
        for agent in env.agents
        for alternatives in agent.waypoints
        for waypoint in alternatives
        if (place := (waypoint.position, waypoint.direction)) in network.node_of
    ]
    return np.unique([-1, *places])  # Never empty.
