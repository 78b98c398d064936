"""Loading and scoring policies."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from reinforcement_learning.api.arguments import callers_state_kept, read_arguments
from reinforcement_learning.errors import Damaged, KitError, notify
from reinforcement_learning.evaluation import scoring
from reinforcement_learning.evaluation.flags import ScoringFlags
from reinforcement_learning.evaluation.journal import Journal
from reinforcement_learning.evaluation.result_files import csv_text, result_rows, results_json
from reinforcement_learning.evaluation.results import PolicyResult
from reinforcement_learning.parallel import Helpers
from reinforcement_learning.per_train import unwrapped
from reinforcement_learning.policies.choice import GivenPolicy, PolicyChoice, PolicyFlags
from reinforcement_learning.policies.names import checkpoint_path
from reinforcement_learning.policies.resolve import resolve, share_out_flags
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.selection import EpisodeChoice
from reinforcement_learning.settings import flag
from reinforcement_learning.storage import check_outputs, write_text
from reinforcement_learning.user_code import name_of

MOST_SNAPSHOTS = 8


@dataclass(kw_only=True)
class EvaluationFlags(ScoringFlags):
    json: Path | None = None
    """Write the means, and every episode's result, here."""
    csv: Path | None = None
    """Write a row for each policy and episode here."""
    report: Path | None = None
    """Write an HTML report here."""

    def replay_command(self, choices: list[PolicyChoice], policy: str, episode: str, out: str) -> str:
        words = ["flatland-kit", "replay", policy]
        # Beside an entry on flatland-rl's interface, a builder was that entry's alone.
        own = next((choice for choice in choices if choice.name == policy), self)
        for name in (*EpisodeChoice.names(), *PolicyFlags.names()):
            if (value := getattr(own, name, getattr(self, name))) != getattr(EvaluationFlags, name):
                words += [flag(name), str(value)] if str(value)[:2] != "--" else [f"{flag(name)}={value}"]
        return shlex.join([*words, f"--episode={episode}", "--out", out])


def load_policy(policy: Any, **flags: Any) -> Any:
    """Any POLICY, ready to play. Its attribute `builder` is the control and observation that it needs."""
    choice = read_arguments(PolicyFlags, flags).choice(_name_of(policy))
    share_out_flags([choice])
    if choice.lookahead:
        raise KitError("A policy looks ahead only while the kit plays it. Give lookahead to evaluate().")
    with callers_state_kept():
        loaded, builder = resolve(choice)
    loaded = unwrapped(loaded)
    vars(loaded).update(builder=builder, loaded_from=choice.name)
    return loaded


def evaluate(policies: Any, **flags: Any) -> list[dict[str, Any]]:
    """As `flatland-kit evaluate`, for names or `Policy` objects. Returns a dict for each row of `--csv`."""
    with callers_state_kept():
        several = policies if isinstance(policies, list | tuple) else [policies]
        return result_rows(run_evaluation(several, read_arguments(EvaluationFlags, flags)))


def run_evaluation(
    policies: Sequence[Any],
    flags: EvaluationFlags,
    show: Callable[[list[PolicyResult]], None] = lambda _: None,
) -> list[PolicyResult]:
    """Whatever ends it, the files get what was finished, and `show` the episodes that all have finished."""
    if not policies:
        raise KitError("No policy is named. Try: flatland-kit evaluate planner ppo --suite quick")
    check_outputs({"--json": flags.json, "--csv": flags.csv, "--report": flags.report})
    choices, origins = zip(*_entries(policies, flags), strict=True)
    journal = Journal(share_out_flags(list(choices)), flags.cases(), flags.reward_name)
    total = len(set(choices)) * len(journal.cases)

    def finished(in_common: bool) -> list[PolicyResult]:
        pairs = zip(journal.finished(in_common), origins, strict=True)
        return [replace(result, **origin) for result, origin in pairs if result]

    def hand_over() -> None:
        done, common = len(journal.results), finished(in_common=True)
        if done:
            _write_files(finished(in_common=False), common, flags, journal.choices, done == total)
        if common:
            show(common)
        if 0 < done < total:
            notify(f"Only {done} of {total} results are there. They are kept, and the same command goes on.")

    with journal, ExitStack() as stack:
        stack.callback(hand_over)
        helpers = stack.enter_context(Helpers(flags.processes, total))
        scoring.evaluate_with(helpers, journal, flags.engine, flags.episode_seconds)
    return finished(in_common=False)


def _write_files(
    results: list[PolicyResult],
    common: list[PolicyResult],
    flags: EvaluationFlags,
    choices: list[PolicyChoice],
    is_complete: bool,
) -> None:
    if flags.json:
        write_text(flags.json, results_json(results, is_complete))
    if flags.csv:
        write_text(flags.csv, csv_text(result_rows(results)))
    if flags.report and common:
        from reinforcement_learning.evaluation.report import report_page  # matplotlib is slow to import.

        episodes = flags.description() + ("" if is_complete else "; unfinished")
        write_text(flags.report, report_page(common, episodes, partial(flags.replay_command, choices)))


def _entries(policies: Sequence[Any], flags: PolicyFlags) -> list[tuple[PolicyChoice, dict]]:
    """Each policy to play, with where in a run it comes from."""
    entries: list[tuple[PolicyChoice, dict]] = []
    taken = [_name_of(policy) for policy in policies if not isinstance(policy, Policy)]
    for policy in policies:
        if isinstance(policy, Policy):
            name = getattr(policy, "loaded_from", type(policy).__name__)
            taken.append(name)
            name += f" ({taken.count(name)})" if taken.count(name) > 1 else ""
            entries.append((GivenPolicy(**vars(flags.choice(name)), policy=policy), {}))
        else:
            entries += [(flags.choice(name), origin) for name, origin in _unfold_run(_name_of(policy))]
    return entries


def _name_of(policy: Any) -> str:
    if not isinstance(policy, str | Path | type):
        raise KitError(
            f"A {type(policy).__name__} is no POLICY. Give a name, a path, or a subclass of Policy."
        )
    return name_of(policy) if isinstance(policy, type) else str(policy)


def _unfold_run(name: str) -> list[tuple[str, dict]]:
    """A run folder stands for its best checkpoint, its last, and some from along the way."""
    best = checkpoint_path(name)
    if best is None or best.parent != Path(name):
        return [(name, {})]
    from reinforcement_learning.formats.checkpoint import Checkpoint  # It imports torch.

    kept = sorted(best.parent.glob("checkpoints/*.pt"))
    spacing = -(-len(kept) // MOST_SNAPSHOTS) or 1
    entries: dict[int, tuple[str, dict]] = {}
    for path in (best, *kept[::spacing], *best.parent.glob("last.pt")):
        try:
            totals = Checkpoint.read(path).totals or {}
        except Damaged:
            if path == best:
                raise
            notify(f"{path} is damaged, and is left out.")
            continue
        origin = {"run": name, "training_seconds": totals.get("seconds", 0.0), "is_snapshot": path != best}
        entries.setdefault(totals.get("decisions", 0), (str(path), origin))
    return list(entries.values())
