"""The scores with which a run ends: its best checkpoint beside two baselines."""

from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from reinforcement_learning.common.processes import Helpers, core_count, result_of
from reinforcement_learning.common.user_code import is_importable
from reinforcement_learning.evaluation.journal import Journal
from reinforcement_learning.evaluation.results import PolicyResult
from reinforcement_learning.evaluation.scoring import evaluate, evaluate_with
from reinforcement_learning.kernels.threads import useful_threads
from reinforcement_learning.policies.classes import policy_class
from reinforcement_learning.policies.spec import parse_policy
from reinforcement_learning.scenarios.selection import evaluation_cases
from reinforcement_learning.training.held_out import Split
from reinforcement_learning.training.settings import RunSettings

# Its episodes are those of `evaluate --seed 999`, so that tuning by this table leaves those of seed 0 unseen.
SEED = 999
BASELINES = ("shortest-path", "random")


class ClosingTable(ExitStack):
    """Where a core is free, it prepares the episodes and scores the baselines while the run trains."""

    def __init__(self, config: RunSettings, split: Split) -> None:
        super().__init__()
        levels = None if split.has_held_out_files else config.final_levels
        self._config, self._cases = config, evaluation_cases(split.closing, levels, SEED)
        self._baselines = [parse_policy(name) for name in BASELINES]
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
