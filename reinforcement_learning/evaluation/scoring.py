"""Several policies on the same episodes, across the cores."""

from functools import cache

import numpy as np

from reinforcement_learning.batches import Decisions
from reinforcement_learning.envs.engines import CompiledEngine, Engine, StockEngine
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.evaluation.engine_choice import EngineName, choose_engines
from reinforcement_learning.evaluation.results import EpisodeResult, PolicyResult
from reinforcement_learning.parallel import Helpers
from reinforcement_learning.policies.choice import GivenPolicy, PolicyChoice
from reinforcement_learning.policies.player import Player, Watcher
from reinforcement_learning.policies.resolve import code_names, player_for
from reinforcement_learning.railway.episode import PENALTY_NAMES
from reinforcement_learning.railway.outcome import Outcome, fate_shares
from reinforcement_learning.scenarios.sources import Case
from reinforcement_learning.user_code import is_importable


def evaluate(
    choices: list[PolicyChoice],
    cases: list[Case],
    rewards: str,
    processes: int | None = None,
    engine: EngineName = "auto",
) -> list[PolicyResult]:
    with Helpers(processes, len(choices) * len(cases)) as helpers:
        return evaluate_with(helpers, choices, cases, rewards, engine)


def evaluate_with(
    helpers: Helpers,
    choices: list[PolicyChoice],
    cases: list[Case],
    rewards: str,
    engine: EngineName = "auto",
) -> list[PolicyResult]:
    helpers.prepare(_load, [choice for choice in choices if not isinstance(choice, GivenPolicy)])
    players = _load(choices)  # Refuses a bad policy before any long work.
    engines = choose_engines(players, cases, rewards, engine, helpers)
    # Another process cannot import what a script or a notebook defines.
    local = [
        choice
        for choice in choices
        for player in [players[choice.name]]
        if isinstance(choice, GivenPolicy)
        or not all(map(is_importable, [rewards, *code_names(player.policy, player.builder)]))
    ]
    # This process goes first, so that the helpers find the kernels compiled.
    _warm_up(pairs := [(choice, kind) for choice in choices for kind in set(engines[choice.name])])
    helpers.prepare(_warm_up, [pair for pair in pairs if pair[0] not in local])
    # The largest first, so that no core is left alone with one at the end.
    order = sorted(range(len(cases)), key=lambda index: -cases[index][0].train_count)
    results: dict[tuple[PolicyChoice, int], EpisodeResult] = {}
    for processes, group in (
        (helpers, [choice for choice in choices if choice not in local]),
        (Helpers(1), local),
    ):
        keys = [(choice, index) for index in order for choice in dict.fromkeys(group)]
        jobs = [(choice, engines[choice.name][index], cases[index], rewards) for choice, index in keys]
        results |= {keys[job]: result for job, result in processes.share(_play_case, jobs, "Evaluating")}
    return [
        PolicyResult(
            choice.name,
            [results[choice, index] for index in range(len(cases))],
            _name_of(engines[choice.name]),
        )
        for choice in choices
    ]


def _name_of(engines: list[type[Engine]]) -> str:
    return engines[0].name if len(set(engines)) == 1 else "mixed"


def _load(choices: list[PolicyChoice]) -> dict[str, Player]:
    _player.cache_clear()  # A checkpoint file may have changed since the last evaluation.
    _warm_player.cache_clear()
    return {choice.name: _player(choice) for choice in choices}


@cache
def _player(choice: PolicyChoice) -> Player:
    return player_for(choice)


@cache
def _warm_player(choice: PolicyChoice, engine: type[Engine]) -> Player:
    _player(choice).warm_up((StockEngine if engine is StockEngine else CompiledEngine)("default"))
    return _player(choice)


def _warm_up(pairs: list[tuple[PolicyChoice, type[Engine]]]) -> None:
    for pair in pairs:
        _warm_player(*pair)


def _play_case(choice: PolicyChoice, engine: type[Engine], case: Case, rewards: str) -> EpisodeResult:
    return play(_warm_player(choice, engine), engine(rewards), case)[0]


def play(
    player: Player, engine: Engine, case: Case, watch: Watcher = lambda *_: None
) -> tuple[EpisodeResult, Outcome]:
    thinking = [0.0]  # The policy's and the builder's time so far, at each step.

    def time_step(env: BaseVectorEnv, decisions: Decisions | None, choices: np.ndarray | None) -> None:
        if decisions is not None:
            thinking.append(env.stopwatch.seconds["preproc"] + env.stopwatch.seconds["inference"])
        watch(env, decisions, choices)

    (outcome,), (source, key) = player.play(engine, [case], time_step), case
    seconds = np.diff(thinking).tolist()
    result = EpisodeResult(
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
        punctuality=outcome.punctuality,
        fates=fate_shares(outcome),
    )
    return result, outcome
