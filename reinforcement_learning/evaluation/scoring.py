"""Several policies on the same episodes, across the cores."""

import sys
import traceback
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.common.interrupts import OutOfTime, time_limit
from reinforcement_learning.common.kept_code import SOURCES, adopt_code, travels
from reinforcement_learning.common.module_copies import Files
from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.envs.engines import CompiledEngine, Engine, StockEngine
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.errors import KitError, first_line, logger, printable
from reinforcement_learning.evaluation.engine_choice import EngineName, choose_engines
from reinforcement_learning.evaluation.journal import Journal
from reinforcement_learning.evaluation.results import EpisodeResult, PolicyResult
from reinforcement_learning.kernels.progress import bar_while_compiling
from reinforcement_learning.policies.loading import code_names, has_users_code, is_users_code, load
from reinforcement_learning.policies.planner import Planner
from reinforcement_learning.policies.player import Player, Watcher
from reinforcement_learning.policies.spec import PolicyObject, PolicySpec
from reinforcement_learning.railway.episode import PENALTY_NAMES
from reinforcement_learning.railway.outcome import Outcome, fate_shares, mask_shares
from reinforcement_learning.scenarios.sources import Case

Pair = tuple[PolicySpec, type[Engine]]


class Failure(NamedTuple):
    """Of one episode."""

    cause: str
    traceback: str


def evaluate(
    specs: list[PolicySpec],
    cases: list[Case],
    rewards: str,
    processes: int | None = None,
    engine: EngineName = "auto",
) -> list[PolicyResult]:
    with Helpers(processes, len(specs) * len(cases)) as helpers, Journal(specs, cases, rewards) as journal:
        return evaluate_with(helpers, journal, engine)


def evaluate_with(
    helpers: Helpers, journal: Journal, engine: EngineName = "auto", episode_seconds: float | None = None
) -> list[PolicyResult]:
    """If it raises, the journal holds what was finished."""
    specs, cases, rewards = list(dict.fromkeys(journal.specs)), journal.cases, journal.rewards
    helpers.prepare(
        _reload_players, [spec for spec in specs if not isinstance(spec, PolicyObject)], dict(SOURCES)
    )
    _reload_players(specs, {})  # Refuses a bad policy before any long work.
    engines = choose_engines({spec.name: _player(spec) for spec in specs}, cases, rewards, engine, helpers)
    local = []
    for spec in specs:
        journal.engines[spec] = [kind.name for kind in engines[spec.name]]
        names = [rewards, *code_names(_player(spec))]
        # Another process, or a later one, cannot import a class that a notebook defines.
        if isinstance(spec, PolicyObject) or not all(map(travels, names)):
            local.append(spec)
        else:
            journal.recall(spec, any(map(is_users_code, names)))
    if journal.results:
        logger.info(f"Going on from {len(journal.results)} results of an evaluation that did not finish.")
    pairs = [(spec, kind) for spec in specs for kind in set(engines[spec.name])]
    shared_pairs = [(spec, kind) for spec, kind in pairs if spec not in local]
    with bar_while_compiling():
        list(helpers.share(_warm_up, _by_kernels(shared_pairs)))
        _warm_up(pairs)
    helpers.prepare(_warm_up, shared_pairs)
    # The largest first, so that no core is left alone with one at the end.
    order = sorted(range(len(cases)), key=lambda index: -cases[index][0].train_count)
    failures: list[str] = []
    for processes, group in ((helpers, [c for c in specs if c not in local]), (Helpers(1), local)):
        keys = [(own, index) for index in order for own in group if (own, index) not in journal.results]
        jobs = [
            (own, engines[own.name][index], cases[index], rewards, episode_seconds) for own, index in keys
        ]
        for job, result in processes.share(_play_case, jobs, "Evaluating"):
            spec, index = keys[job]
            if isinstance(result, EpisodeResult):
                journal.add(spec, index, result)
                continue
            if not failures:
                print(*map(printable, result.traceback.splitlines()), sep="\n", file=sys.stderr)
            source, key = cases[index]
            failures.append(f"{spec.name} failed on {source.episode_name(key)} ({result.cause})")
            logger.warning(f"{failures[-1]}.")
    if failures:
        others = f", as did {len(failures) - 1} more" if len(failures) > 1 else ""
        raise KitError(f"{failures[0]}{others}. Mend that, and run the same command with --resume.")
    for spec in specs:
        report_mask(_player(spec), [journal.results[spec, index] for index in range(len(cases))])
    return [result for result in journal.finished() if result]


def report_mask(player: Player, episodes: list[EpisodeResult]) -> None:
    if mask := player.builder.mask:
        acted = sum(episode.mask_acted or 0 for episode in episodes)
        ignored = sum(episode.mask_ignored or 0 for episode in episodes)
        mask.report(player.builder.control, acted, ignored)


def _reload_players(specs: list[PolicySpec], sources: dict[str, Files]) -> None:
    adopt_code(sources)
    _player.cache_clear()  # A checkpoint file may have changed since the last evaluation.
    _warm_player.cache_clear()
    for spec in specs:
        _player(spec)


@cache
def _player(spec: PolicySpec) -> Player:
    return load(spec)


@cache
def _warm_player(spec: PolicySpec, engine: type[Engine]) -> Player:
    player = _player(spec)
    player.warm_up(StockEngine if engine is StockEngine else CompiledEngine)
    return player


def _by_kernels(pairs: list[Pair]) -> list[tuple[list[Pair]]]:
    """Those that search for paths have most kernels in common, and so do the others. Each is a core's job."""
    groups: dict[bool, list[Pair]] = {}
    for spec, engine in pairs:
        player = _player(spec)
        if not has_users_code(player):  # Its faults should show in this process.
            searches = isinstance(player.policy, Planner) or isinstance(player.builder.control, Dispatch)
            groups.setdefault(searches, []).append((spec, engine))
    return [(group,) for group in groups.values()] if len(groups) > 1 else []


def _warm_up(pairs: list[Pair]) -> None:
    for pair in pairs:
        _warm_player(*pair)


def _play_case(
    spec: PolicySpec, engine: type[Engine], case: Case, rewards: str, seconds: float | None
) -> EpisodeResult | Failure:
    player = _warm_player(spec, engine)
    try:
        with time_limit(seconds) if seconds else nullcontext():
            return play(player, case, rewards, engine)[0]
    except KitError:
        raise
    except OutOfTime:
        return Failure(f"it took over {seconds:g} s", traceback.format_exc())
    except (Exception, SystemExit) as error:
        return Failure(first_line(error), traceback.format_exc())


def play(
    player: Player, case: Case, rewards: str, engine: type[Engine], watch: Watcher = lambda *_: None
) -> tuple[EpisodeResult, Outcome]:
    thinking = [0.0]  # The policy's and the builder's time so far, at each step.

    def time_step(env: BaseVectorEnv, decisions: Decisions | None, choices: np.ndarray | None) -> None:
        if decisions is not None:
            thinking.append(env.stopwatch.seconds["preproc"] + env.stopwatch.seconds["inference"])
        watch(env, decisions, choices)

    (outcome,), mask = player.play([case], rewards, engine, time_step), player.builder.mask
    return result_of(outcome, case, np.diff(thinking).tolist(), mask.take_counts() if mask else {}), outcome


def result_of(outcome: Outcome, case: Case, seconds: list[float], masked: dict[str, int]) -> EpisodeResult:
    """`seconds` are the thinking in each step, and `masked` the counts of a user's mask."""
    source, key = case
    return EpisodeResult(
        test=source.name,
        episode=source.episode_name(key),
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
        stops_served=outcome.stops_served,
        mask_acted=masked.get("acted"),
        mask_ignored=masked.get("ignored"),
        kept_home_by=mask_shares(outcome),
        arrivals=outcome.arrivals.tolist(),
    )
