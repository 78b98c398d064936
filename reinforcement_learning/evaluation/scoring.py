"""Several policies on the same episodes, across the cores."""

import sys
import traceback
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reinforcement_learning.batches import Decisions
from reinforcement_learning.envs.engines import CompiledEngine, Engine, StockEngine
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.errors import KitError, first_line, notify, printable
from reinforcement_learning.evaluation.engine_choice import EngineName, choose_engines
from reinforcement_learning.evaluation.journal import Journal
from reinforcement_learning.evaluation.results import EpisodeResult, PolicyResult
from reinforcement_learning.interrupts import OutOfTime, time_limit
from reinforcement_learning.parallel import Helpers
from reinforcement_learning.policies.choice import GivenPolicy, PolicyChoice
from reinforcement_learning.policies.names import checkpoint_path
from reinforcement_learning.policies.player import Player, Watcher
from reinforcement_learning.policies.resolve import code_names, player_for
from reinforcement_learning.railway.episode import PENALTY_NAMES
from reinforcement_learning.railway.outcome import Outcome, fate_shares
from reinforcement_learning.scenarios.sources import Case
from reinforcement_learning.stock.versions import explain_old_code
from reinforcement_learning.user_code import is_importable, module_of
from reinforcement_learning.user_files import data_files, module_files


class Failure(NamedTuple):
    """Of one episode."""

    cause: str
    traceback: str


def evaluate(
    choices: list[PolicyChoice],
    cases: list[Case],
    rewards: str,
    processes: int | None = None,
    engine: EngineName = "auto",
    episode_seconds: float | None = None,
) -> list[PolicyResult]:
    with (
        Helpers(processes, len(choices) * len(cases)) as helpers,
        Journal(choices, cases, rewards) as journal,
    ):
        return evaluate_with(helpers, journal, engine, episode_seconds)


def evaluate_with(
    helpers: Helpers, journal: Journal, engine: EngineName = "auto", episode_seconds: float | None = None
) -> list[PolicyResult]:
    """If it raises, the journal holds what was finished."""
    choices, cases, rewards = list(dict.fromkeys(journal.choices)), journal.cases, journal.rewards
    helpers.prepare(_load, [choice for choice in choices if not isinstance(choice, GivenPolicy)])
    players = _load(choices)  # Refuses a bad policy before any long work.
    engines = choose_engines(players, cases, rewards, engine, helpers)
    local = []
    for choice in choices:
        journal.engines[choice] = [kind.name for kind in engines[choice.name]]
        player, opened = _player(choice)
        names = [rewards, *code_names(player.policy, player.builder)]
        # Another process, or a later one, cannot import what a script or a notebook defines.
        if isinstance(choice, GivenPolicy) or not all(map(is_importable, names)):
            local.append(choice)
        else:
            path = checkpoint_path(choice.name)
            journal.recall(choice, [*opened, *([path] if path else [])], any(map(_is_own_code, names)))
    if journal.results:
        notify(f"Going on from {len(journal.results)} results of an evaluation that did not finish.")
    # This process goes first, so that the helpers find the kernels compiled.
    _warm_up(pairs := [(choice, kind) for choice in choices for kind in set(engines[choice.name])])
    helpers.prepare(_warm_up, [pair for pair in pairs if pair[0] not in local])
    # The largest first, so that no core is left alone with one at the end.
    order = sorted(range(len(cases)), key=lambda index: -cases[index][0].train_count)
    failures: list[str] = []
    for processes, group in ((helpers, [c for c in choices if c not in local]), (Helpers(1), local)):
        keys = [(own, index) for index in order for own in group if (own, index) not in journal.results]
        jobs = [
            (own, engines[own.name][index], cases[index], rewards, episode_seconds) for own, index in keys
        ]
        for job, result in processes.share(_play_case, jobs, "Evaluating"):
            choice, index = keys[job]
            if isinstance(result, EpisodeResult):
                journal.add(choice, index, result)
                continue
            if not failures:
                print(*map(printable, result.traceback.splitlines()), sep="\n", file=sys.stderr)
            failures.append(
                f"{choice.name} failed on {cases[index][0].label(cases[index][1])} ({result.cause})"
            )
            notify(f"{failures[-1]}.")
    if failures:
        others = f", as did {len(failures) - 1} more" if len(failures) > 1 else ""
        raise KitError(f"{failures[0]}{others}. Mend that, and run the same command again.")
    return [result for result in journal.finished() if result]


def _is_own_code(name: str) -> bool:
    return ":" in name and bool(module_files([module_of(name)]))


def _load(choices: list[PolicyChoice]) -> dict[str, Player]:
    _player.cache_clear()  # A checkpoint file may have changed since the last evaluation.
    _warm_player.cache_clear()
    return {choice.name: _player(choice)[0] for choice in choices}


@cache
def _player(choice: PolicyChoice) -> tuple[Player, list[Path]]:
    """With the files that it has read."""
    with data_files() as opened:
        player = player_for(choice)
    return player, opened


@cache
def _warm_player(choice: PolicyChoice, engine: type[Engine]) -> Player:
    player, _ = _player(choice)
    player.warm_up((StockEngine if engine is StockEngine else CompiledEngine)("default"))
    return player


def _warm_up(pairs: list[tuple[PolicyChoice, type[Engine]]]) -> None:
    for pair in pairs:
        _warm_player(*pair)


def _play_case(
    choice: PolicyChoice, engine: type[Engine], case: Case, rewards: str, seconds: float | None
) -> EpisodeResult | Failure:
    player = _warm_player(choice, engine)
    try:
        with time_limit(seconds) if seconds else nullcontext():
            return play(player, engine(rewards), case)[0]
    except KitError:
        raise
    except OutOfTime:
        return Failure(f"it took over {seconds:g} s", traceback.format_exc())
    except (Exception, SystemExit) as error:
        if explained := explain_old_code(error):
            raise explained from error
        return Failure(first_line(error), traceback.format_exc())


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
