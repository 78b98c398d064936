"""Speed beside flatland-rl: stepping and the depth-2 tree on one core each, and default PPO training.

python -m utils.benchmark
"""

import os

from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.spec import parse_policy

os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from flatland.envs.observations import TreeObsForRailEnv
from flatland.envs.predictions import ShortestPathPredictorForRailEnv
from flatland.envs.rail_env import RailEnv
from flatland.envs.rewards import DefaultRewards

from reinforcement_learning.common.imports import replaced
from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.envs.engines import CompiledEngine
from reinforcement_learning.envs.transitions import TransitionAssembler
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.learners.ppo import PPOAgent
from reinforcement_learning.observations.builder import Builder, TreeObservation
from reinforcement_learning.railway.episode import Episode, copy_episode
from reinforcement_learning.railway.simulator import step
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose, Source
from reinforcement_learning.scenarios.suites import generated_suite
from reinforcement_learning.stock.mirror import Mirror
from reinforcement_learning.training.bursts import Bursts
from reinforcement_learning.training.schedules import Totals
from reinforcement_learning.training.setup import read_setup
from reinforcement_learning.training.trainer import Trainer
from utils.peak_memory import peak_gigabytes

TREE_SAMPLES = 40
PHASES = {
    "Bursts, which do all of the next six": (Bursts, "play"),
    "Asking: routes, masks and looking along branches": (Signals, "ask"),
    "Describing what was seen": (Builder, "describe"),
    "Acting": (PPOAgent, "_act"),
    "Granting moves": (Signals, "command"),
    "Stepping": (CompiledEngine, "step"),
    "Rewards and blame": (TransitionAssembler, "add_rewards"),
    "Learning": (PPOAgent, "take_in"),
}


def fresh_env(source: Source) -> RailEnv:
    env = source.open_env(EpisodeKey(Purpose.EVALUATION, 0), "default")
    env.rewards = DefaultRewards()
    return env


def record_actions(source: Source) -> np.ndarray:
    """Both engines replay these, so that both have the same traffic to deal with."""
    env, player, actions = fresh_env(source), load(parse_policy("shortest-path")), []
    while not env.dones["__all__"]:
        chosen = player.actions(env)
        actions.append(list(chosen.values()))
        env.step(chosen)
    return np.array(actions, np.int8)


def seconds_for(work: Callable[[], object], at_least: float = 0.0) -> float:
    began, repeats = time.perf_counter(), 0
    while repeats == 0 or time.perf_counter() - began < at_least:
        work()
        repeats += 1
    return (time.perf_counter() - began) / repeats


@numba.njit
def replay(episode: Episode, actions: np.ndarray) -> int:
    steps = 0
    while steps < len(actions) and not episode.clock[0].over:
        for handle in range(len(episode.trains)):
            episode.trains[handle].action = actions[steps, handle]
        step(episode)
        steps += 1
    return steps


def compiled_stepping(source: Source, actions: np.ndarray) -> float:
    start = Mirror(fresh_env(source)).episode
    steps = replay(copy_episode(start), actions)
    return steps * len(start.trains) / seconds_for(lambda: replay(copy_episode(start), actions), 1.0)


def stock_stepping(source: Source, actions: np.ndarray) -> float:
    seconds, train_steps = 0.0, 0
    while seconds < 1:
        env, commands = fresh_env(source), [dict(enumerate(row)) for row in actions.tolist()]
        env.distance_map.get()  # Set-up is timed on neither side.
        began = time.perf_counter()
        for command in commands:
            env.step(command)
        seconds, train_steps = seconds + time.perf_counter() - began, train_steps + actions.size
    return train_steps / seconds


def trees(source: Source, actions: np.ndarray) -> tuple[float, float]:
    """Observations a second, stock and compiled, of all trains at the same moments of an episode."""
    env, stock, ours = (
        fresh_env(source),
        TreeObsForRailEnv(2, ShortestPathPredictorForRailEnv(30)),
        TreeObservation(2),
    )
    mirror, handles = Mirror(env), env.get_agent_handles()
    episodes: CompiledList[Episode] = CompiledList()
    episodes.put(0, mirror.episode)
    ours.open(episodes, [range(1)], len(handles))
    ours.start(0, 0)
    slots = np.array(handles)
    stock.reset(env)
    builds = (lambda: stock.get_many(handles), lambda: ours.describe(slots))
    seconds_for(lambda: [build() for build in builds])
    times = []
    for index, row in enumerate(actions.tolist()):
        if index % max(len(actions) // TREE_SAMPLES, 1) == 0:
            times.append([seconds_for(build, 0.005) for build in builds])
        mirror.step(dict(enumerate(row)))
    stock_seconds, our_seconds = np.mean(times, axis=0)
    return len(handles) / stock_seconds, len(handles) / our_seconds


def train_for(seconds: float, **flags: Any) -> Totals:
    """The beginning of a default run. A short budget would get smaller sizes."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
        setup = read_setup({**flags, "evaluations": 0, "out": folder})
        trainer = Trainer(setup, lambda line: line["seconds"] >= seconds)
        trainer.run()
    return trainer.totals


def training(test: int, seconds: float) -> float:
    totals = train_for(seconds, tests=test)
    return totals.train_steps / totals.seconds


def milliseconds_by_phase(seconds: float) -> dict[str, float]:
    spent = dict.fromkeys(PHASES, 0.0)

    def timed(phase: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began, result = time.perf_counter(), method(*arguments)
            spent[phase] += time.perf_counter() - began
            return result

        return call

    with contextlib.ExitStack() as stack:
        for phase, (owner, name) in PHASES.items():
            stack.enter_context(replaced(owner, name, timed(phase, getattr(owner, name))))
        totals = train_for(seconds, threads=1)
    spent["The rest"] = totals.seconds - sum(spent.values())
    in_a_second = {phase: 1000 * own for phase, own in spent.items()} | {"Decisions": totals.decisions}
    return {name: own / totals.seconds for name, own in in_a_second.items()}


def where_a_second_goes(seconds: float) -> None:
    """Python cannot time the parts of a burst, so it also trains without any."""
    default = milliseconds_by_phase(seconds)
    with replaced(Bursts, "fit", lambda _: False):
        milliseconds_by_phase(1)  # Loads the kernels.
        stepwise = milliseconds_by_phase(seconds)
    print("\n| Milliseconds, on one core | By default | Step by step |\n|---|---|---|")
    for phase in default:
        print(f"| {phase} | {default[phase]:,.0f} | {stepwise[phase]:,.0f} |")


def main(tests: tuple[int, ...] = (0, 4, 9), training_seconds: float = 30) -> None:
    training(tests[0], seconds=1.5)  # Loads every kernel.
    print("| Test | Per second | flatland-rl | flatland-kit | Ratio |\n|---|---|---|---|---|")
    for test in tests:
        source = generated_suite("flatland3")[test]
        actions = record_actions(source)
        stepping, (stock_trees, our_trees) = stock_stepping(source, actions), trees(source, actions)
        rows = {
            "train-steps": (stepping, compiled_stepping(source, actions)),
            "depth-2 trees": (stock_trees, our_trees),
            "train-steps of training": (
                1 / (1 / stepping + 1 / stock_trees),
                training(test, training_seconds),
            ),
        }
        for name, (theirs, ours) in rows.items():
            print(f"| {test} | {name} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:,.0f} |", flush=True)
    where_a_second_goes(training_seconds)
    print(f"\nPeak memory: {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--tests", type=int, nargs="+")
    parser.add_argument("--training-seconds", type=float)
    main(**vars(parser.parse_args()))
