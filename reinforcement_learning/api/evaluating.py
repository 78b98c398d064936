"""Loading and scoring policies."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.notebooks import Rows, tables_html
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.files import command_line, write_text
from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.common.settings import flag
from reinforcement_learning.errors import Damaged, KitError, logger
from reinforcement_learning.evaluation import scoring
from reinforcement_learning.evaluation.journal import Journal
from reinforcement_learning.evaluation.results import (
    PolicyResult,
    breakdown_sentence,
    csv_text,
    result_rows,
    results_json,
)
from reinforcement_learning.evaluation.settings import ScoringSettings
from reinforcement_learning.evaluation.tables import fates_table, results_table
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.learners.registry import is_learner
from reinforcement_learning.policies.loading import LoadedAs, load, rewards_of
from reinforcement_learning.policies.shared_flags import share_out_flags
from reinforcement_learning.policies.spec import (
    CheckpointFile,
    PolicyObject,
    PolicySettings,
    PolicySpec,
    RunsBest,
    parse_policy,
)
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.selection import EpisodeSettings

MOST_SNAPSHOTS = 8


with warnings.catch_warnings(action="ignore"):  # That the flag --json hides a method of pydantic's.

    class EvaluateSettings(ScoringSettings):
        json: Path | None = None  # type: ignore[assignment]
        """Write the means, and every episode's result, here."""
        csv: Path | None = None
        """Write a row for each policy and episode here."""
        report: Path | None = None
        """Write an HTML report here."""


@takes(PolicySettings, without=["lookahead"])
def load_policy(policy: str | Path | type, **flags: Any) -> Policy:
    """Any POLICY, ready to play. Its attribute `builder` is the control and observation that it needs."""
    (spec,) = share_out_flags([parse_policy(policy, PolicySettings.from_arguments(flags))])
    if spec.settings.lookahead:
        raise KitError("A policy looks ahead only while the kit plays it. Give lookahead to evaluate().")
    with callers_state_kept():
        player = load(spec)
    vars(player.policy).update(builder=player.builder, loaded_as=LoadedAs(spec.name, rewards_of(spec)))
    if is_learner(player.policy):  # The caller may change its network.
        player.policy.compiled_actor = None
    return player.policy


@takes(EvaluateSettings)
def evaluate(
    policies: str | Path | type | Policy | Sequence[str | Path | type | Policy], **flags: Any
) -> Rows:
    """Score policies on the same episodes. Returns a dict for each policy and episode, as `csv` has them."""
    with callers_state_kept():
        several = policies if isinstance(policies, list | tuple) else [policies]
        results = run_evaluation(several, EvaluateSettings.from_arguments(flags))
    return Rows(result_rows(results), partial(_as_html, results))


def _as_html(results: list[PolicyResult]) -> str:
    chosen = [result for result in results if not result.is_snapshot]
    costs = "".join(f"<p>{escape(text)}</p>" for text in map(breakdown_sentence, chosen) if text)
    return tables_html(results_table(chosen), fates_table(chosen)) + costs


def run_evaluation(
    policies: Sequence[Any],
    flags: EvaluateSettings,
    show: Callable[[list[PolicyResult]], None] = lambda _: None,
) -> list[PolicyResult]:
    """Whatever ends it, the files get what was finished, and `show` the episodes that all have finished."""
    if not policies:
        raise KitError("No policy is named. Try: flatland-kit evaluate planner ppo --suite quick")
    specs, origins = zip(*_entries(policies, flags), strict=True)
    flags.check_outputs(("json", "csv", "report"), specs)
    flags = flags.with_rewards_of(specs)
    cases = flags.cases()
    journal = Journal(share_out_flags(list(specs), cases[0]), cases, flags.reward_name, flags.resume)
    total = len(set(specs)) * len(cases)

    def finished(in_common: bool) -> list[PolicyResult]:
        pairs = zip(journal.finished(in_common), origins, strict=True)
        return [replace(result, **origin) for result, origin in pairs if result]

    def hand_over() -> None:
        done, common = len(journal.results), finished(in_common=True)
        if done:
            _write_files(finished(in_common=False), common, flags, journal.specs, done == total)
        if common:
            show(common)
        if 0 < done < total:
            logger.warning(
                f"Only {done} of {total} results are there. They are kept, and --resume goes on from them."
            )

    with journal, ExitStack() as stack:
        stack.callback(hand_over)
        helpers = stack.enter_context(Helpers(flags.processes, total))
        scoring.evaluate_with(helpers, journal, flags.engine, flags.episode_seconds)
        if flags.breakdown:
            _play_without_script(helpers, journal, flags)
    return finished(in_common=False)


def _play_without_script(helpers: Helpers, journal: Journal, flags: EvaluateSettings) -> None:
    logger.info("Playing the same draws without --breakdown.")
    with Journal(
        journal.specs, flags.replace(breakdown=None).cases(), journal.rewards, flags.resume
    ) as plain:
        scoring.evaluate_with(helpers, plain, flags.engine, flags.episode_seconds)
    for key, result in journal.results.items():
        result.without_script = plain.results[key]


def _write_files(
    results: list[PolicyResult],
    common: list[PolicyResult],
    flags: EvaluateSettings,
    specs: list[PolicySpec],
    is_complete: bool,
) -> None:
    if flags.json:
        write_text(flags.json, results_json(results, is_complete))
    if flags.csv:
        write_text(flags.csv, csv_text(result_rows(results)))
    if flags.report and common:
        from reinforcement_learning.evaluation.report import report_page  # matplotlib is slow to import.

        episodes = flags.description() + ("" if is_complete else "; unfinished")
        write_text(flags.report, report_page(common, episodes, partial(_replay_command, flags, specs)))


def _entries(policies: Sequence[Any], flags: PolicySettings) -> list[tuple[PolicySpec, dict]]:
    """Each policy to play, with where in a run it comes from."""
    entries: list[tuple[PolicySpec, dict]] = []
    taken = [str(policy) for policy in policies if not isinstance(policy, Policy)]
    for spec in (parse_policy(policy, flags) for policy in policies):
        if isinstance(spec, PolicyObject):
            taken.append(spec.name)
            if (count := taken.count(spec.name)) > 1:
                spec = replace(spec, name=f"{spec.name} ({count})")
        entries += _unfold_run(spec)
    return entries


def _unfold_run(spec: PolicySpec) -> list[tuple[PolicySpec, dict]]:
    """A run folder stands for its best checkpoint, its last, and some from along the way."""
    if not isinstance(spec, RunsBest):
        return [(spec, {})]
    best = spec.path
    kept = sorted(best.parent.glob("checkpoints/*.pt"))
    spacing = -(-len(kept) // MOST_SNAPSHOTS) or 1
    entries: dict[int, tuple[PolicySpec, dict]] = {}
    for path in (best, *kept[::spacing], *best.parent.glob("last.pt")):
        try:
            totals = Checkpoint.read(path).totals or {}
        except Damaged:
            if path == best:
                raise
            logger.warning(f"{path} is damaged, and is left out.")
            continue
        seconds, decisions = totals.get("seconds", 0.0), totals.get("decisions", 0)
        origin = {"run": spec.name, "training_seconds": seconds, "is_snapshot": path != best}
        entries.setdefault(decisions, (CheckpointFile(str(path), spec.settings, path), origin))
    return list(entries.values())


def _replay_command(
    flags: EvaluateSettings, specs: list[PolicySpec], policy: str, episode: str, out: str
) -> str:
    words = ["flatland-kit", "replay", policy]
    # Beside an entry on flatland-rl's interface, a builder was that entry's alone.
    own = next((spec.settings for spec in specs if spec.name == policy), PolicySettings.part_of(flags))
    for name, value in (vars(EpisodeSettings.part_of(flags)) | vars(own)).items():
        if value != flags.defaults()[name]:
            words += [f"{flag(name)}={value}"] if str(value).startswith("-") else [flag(name), str(value)]
    return command_line([*words, f"--episode={episode}", "--out", out])
