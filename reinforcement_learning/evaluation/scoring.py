"""Several policies on the same episodes, in the stock environment, across the cores."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from rich.console import Console
from rich.progress import track

from reinforcement_learning.batches import Decisions
from reinforcement_learning.envs.engines import Engine, StockEngine
from reinforcement_learning.envs.vector import VectorEnv
from reinforcement_learning.parallel import run_jobs
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.policies.player import Player, Watcher
from reinforcement_learning.policies.resolve import resolve
from reinforcement_learning.railway.episode import PENALTY_NAMES
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Source


@dataclass
class EpisodeResult:
    test: str
    episode: str
    trains: int
    steps: int
    score: float
    arrived: float
    deadlocked: float
    penalties: dict[str, float]  # The score lost to each kind.
    seconds_per_step: float  # The policy's and its builder's, without the environment's.
    first_step_seconds: float
    slowest_step_seconds: float  # After the first.


@dataclass
class PolicyResult:
    name: str
    episodes: list[EpisodeResult]
    # For the checkpoints of a run folder.
    run: str | None = None
    training_seconds: float = 0.0
    is_snapshot: bool = False  # One from along the way, and not the run's best.


def evaluate(
    choices: list[PolicyChoice],
    cases: list[Case],
    rewards: str,
    processes: int | None = None,
) -> list[PolicyResult]:
    _player.cache_clear()  # A checkpoint file may have changed since the last call.
    for choice in choices:  # Refuse a bad policy before any long work.
        _player(choice)
    # The largest first, so that no core is left alone with one at the end.
    order = sorted(range(len(cases)), key=lambda index: -cases[index][0].train_count)
    keys = [(choice, index) for index in order for choice in dict.fromkeys(choices)]
    finished = run_jobs(_play_case, [(choice, *cases[index], rewards) for choice, index in keys], processes)
    console = Console(stderr=True)
    shown = track(
        finished, "Evaluating", len(keys), console=console, transient=True, disable=not console.is_terminal
    )
    results = {keys[job]: result for job, result in shown}
    return [
        PolicyResult(choice.name, [results[choice, index] for index in range(len(cases))])
        for choice in choices
    ]


@cache
def _player(choice: PolicyChoice) -> Player:
    player = Player(*resolve(choice))
    player.warm_up()
    return player


def _play_case(choice: PolicyChoice, source: Source, key: EpisodeKey, rewards: str) -> EpisodeResult:
    return play(_player(choice), StockEngine(rewards), (source, key))


def play(player: Player, engine: Engine, case: Case, watch: Watcher = lambda *_: None) -> EpisodeResult:
    thinking: list[float] = []  # The policy's and the builder's time so far, after each step.

    def time_step(env: VectorEnv, decisions: Decisions | None, choices: np.ndarray | None) -> None:
        thinking.append(env.stopwatch.seconds["preproc"] + env.stopwatch.seconds["inference"])
        watch(env, decisions, choices)

    (outcome,), (source, key) = player.play(engine, [case], time_step), case
    seconds = np.diff(thinking).tolist()
    return EpisodeResult(
        test=source.name,
        episode=source.label(key),
        trains=outcome.trains,
        steps=outcome.steps,
        score=outcome.score,
        arrived=outcome.arrived,
        deadlocked=outcome.deadlocked,
        penalties=dict(zip(PENALTY_NAMES, (outcome.penalties + 0.0).tolist(), strict=True)),
        seconds_per_step=sum(seconds) / len(seconds),
        first_step_seconds=seconds[0],
        slowest_step_seconds=max(seconds[1:], default=0.0),
    )
