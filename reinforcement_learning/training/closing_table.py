"""The scores with which a run ends: its best checkpoint beside rules, and what follows from them."""

import math
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from reinforcement_learning.common.files import command_line
from reinforcement_learning.common.processes import Helpers, core_count, result_of
from reinforcement_learning.common.settings import flag
from reinforcement_learning.common.user_code import is_importable
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.evaluation.journal import Journal
from reinforcement_learning.evaluation.results import (
    SEED_SPREAD,
    PolicyResult,
    finding_of,
    mean_of,
    paired_difference,
    ranked_by,
)
from reinforcement_learning.evaluation.scoring import evaluate, evaluate_with
from reinforcement_learning.kernels.threads import useful_threads
from reinforcement_learning.policies.classes import policy_class
from reinforcement_learning.policies.spec import best_rule, parse_policy
from reinforcement_learning.scenarios.selection import EpisodeSettings, evaluation_cases
from reinforcement_learning.training.held_out import Split
from reinforcement_learning.training.settings import RunSettings

# Its episodes are those of `evaluate --seed 999`, so that tuning by this table leaves those of seed 0 unseen.
SEED = 999
MOST_LEVELS = 50


class ClosingTable(ExitStack):
    """Where a core is free, it prepares the episodes and scores the baselines while the run trains."""

    def __init__(self, config: RunSettings, split: Split, control: str) -> None:
        super().__init__()
        levels = None if split.has_held_out_files else config.final_levels
        self._config, self._cases = config, evaluation_cases(split.closing, levels, SEED)
        plainer = "first-come" if control == Dispatch.name else "shortest-path"
        self._baselines = [parse_policy(name) for name in (best_rule(control), plainer)]
        self._begun: tuple[Helpers, Future[list[PolicyResult]]] | None = None

    def begin(self) -> None:
        config = self._config
        threads = config.threads or (1 if config.workers else useful_threads(config.concurrent_trains))
        if (
            config.final_levels
            and core_count() > config.workers + max(config.num_threads, threads)
            and is_importable(config.reward_name)
        ):
            helpers = self.enter_context(Helpers(2))
            helpers.prepare(policy_class, "ppo")  # Importing torch takes seconds.
            (baselines,) = helpers.prepare(evaluate, self._baselines, self._cases, config.reward_name, 1)
            self._begun = helpers, baselines

    def finish(self, best: Path) -> list[PolicyResult]:
        specs, rewards = [parse_policy(str(best))], self._config.reward_name
        if self._begun is None:
            return evaluate(specs + self._baselines, self._cases, rewards)
        helpers, baselines = self._begun
        with Journal(specs, self._cases, rewards) as journal:
            return evaluate_with(helpers, journal) + result_of(baselines)

    def verdict(self, results: list[PolicyResult], run: Path) -> str:
        """On the paired difference from the better rule, and what would settle it."""
        ours, *rules = results
        rule = max(rules, key=lambda own: mean_of(own.episodes, ranked_by(results)))
        difference = paired_difference(ours, rule)
        measure = "score" if ranked_by(results) == "score" else "share arrived"
        text = f"Against {rule.name}, the best rule here, its {measure} is {finding_of(difference)}."
        # An interval narrows with the root of the number of episodes.
        ratio = (difference["margin"] or math.inf) / max(abs(difference["mean"]), 1e-9)
        levels, config = self._config.final_levels * (1.5 * ratio) ** 2, self._config
        if not difference["is_clear"] and levels <= MOST_LEVELS and not config.envs:
            episodes = EpisodeSettings.part_of(config).replace(tests=config.evaluation_tests or config.tests)
            flags = [f"{flag(name)}={value}" for name, value in episodes.plain().items() if value]
            words = ["evaluate", str(run / "best.pt"), rule.name, *flags, f"--levels={math.ceil(levels)}"]
            command = command_line(["flatland-kit", *words, "--report=report.html"])
            return f"{text} More episodes would settle it for this run: {command}"
        if difference["is_clear"] and difference["mean"] < -2 * SEED_SPREAD:
            return f"{text} To see why: {command_line(['flatland-kit', 'explain', str(run)])}"
        return f"{text} Seeds differ by about {SEED_SPREAD}, so compare three or more to settle it."
