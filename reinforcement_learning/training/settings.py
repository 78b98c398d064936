"""The settings of a training run."""

from itertools import cycle, islice
from pathlib import Path

from pydantic import Field

from reinforcement_learning.common.settings import Amount, Count, PositiveAmount, PositiveCount, Share, flag
from reinforcement_learning.common.user_code import listed_names
from reinforcement_learning.envs.training_env import EnvSettings
from reinforcement_learning.errors import KitError
from reinforcement_learning.policies.spec import SHIPPED, file_named
from reinforcement_learning.scenarios.sources import Source

BUDGETS = ("minutes", "decisions", "n_episodes")
EPISODES = ("suite", "envs", "tests", "evaluation_tests", "held_out")
PATHS = ("envs", "ecml_folder", "restore_replay_buffer")


class RunSettings(EnvSettings):
    policy: str = "ppo"
    """The algorithm (ppo, dddqn, ppg, dmc, bc), or a Policy of your own as module:Class."""
    load_policy: str | None = None
    """Start from this checkpoint's weights, observation and learner settings. Flags may widen it."""

    minutes: PositiveAmount | None = None
    """Budget in minutes of training. With no budget at all, 3."""
    decisions: PositiveCount | None = None
    """Budget in decisions. Runs with the same seed then give the same weights."""
    n_episodes: PositiveCount | None = None
    """Budget in episodes."""

    concurrent_trains: PositiveCount = Field(default=4096, le=262_144)
    """About how many trains are simulated side by side. An episode counts as at least 4."""
    curriculum: Share = 0.0
    """Begin with the first test, and add the others one by one over this share of the budget."""

    plays: PositiveCount = Field(default=1, le=256)
    """Play each episode this often, with the same breakdowns, and reward a play for beating the others."""
    team_weight: Amount = 30.0
    """With --plays: each train gets this times its play's score less the mean of the other plays."""
    team_arrivals: Amount = 0.05
    """With --plays: the weight with which the share of trains that arrived is added to that score."""
    evaluations: Count = 6
    """Evaluations on separate seeds, spread over the budget. They choose best.pt. 0 switches them off."""
    n_evaluation_episodes: PositiveCount = Field(default=72, le=100_000)
    """Episodes in each of them."""
    evaluation_tests: str | None = None
    """The tests to evaluate on, if they are not those trained on."""
    held_out: Share | None = None
    """The share of the files of --envs that is kept for best.pt and the closing table. By default 0.2."""
    final_levels: Count = Field(default=3, le=1000)
    """Levels of each test for the closing table. 0 leaves it out."""
    checkpoint_seconds: Amount = 60.0
    """Save last.pt this often. With 0, only at the end and on Ctrl-C."""
    checkpoint_interval: Count = 0
    """Also save after every so many episodes."""
    save_replay_buffer: bool = False
    """At each save, also write the policy's replay buffer to replay_buffer.pt."""
    restore_replay_buffer: Path | None = None
    """Begin with the replay buffer in this file."""
    keep_checkpoints: bool = True
    """At each such save, also keep the weights in checkpoints/."""
    num_threads: PositiveCount = Field(default=1, le=512)
    """Threads for torch."""

    workers: Count = Field(default=0, le=512)
    """Processes that collect while the learner learns. With 0, one process does both in turn."""
    stragglers: Count = 0
    """On-policy learners update without waiting for this many of the slowest workers."""
    worker_device: str = "cpu"
    """The workers' torch device, or several with commas between them, which are dealt out in turn."""
    ray: str | None = None
    """Run the workers as Ray actors: a cluster's address, or local."""

    def refuse_contradictions(self) -> None:
        given = [flag(name) for name in BUDGETS if getattr(self, name) is not None]
        if len(given) > 1:
            raise KitError(f"{' and '.join(given)} are each a budget. Choose one.")
        if self.stragglers and self.stragglers >= self.workers:
            raise KitError(f"--stragglers {self.stragglers} leaves no worker to wait for. Raise --workers.")
        if not 0 < len(listed_names(self.worker_device)) <= max(self.workers, 1):
            raise KitError(
                f"--worker-device cannot be {self.worker_device!r}. Give from one device to --workers."
            )
        usual = RunSettings()
        if self.plays == 1 and (self.team_weight, self.team_arrivals) != (
            usual.team_weight,
            usual.team_arrivals,
        ):
            raise KitError(
                "--team-weight and --team-arrivals compare plays. Add --plays 8, or leave them out."
            )
        if self.ray and not self.workers:
            raise KitError("--ray needs workers to place. Add --workers N.")

    @property
    def has_budget(self) -> bool:
        return any(getattr(self, name) for name in BUDGETS)

    @property
    def has_default_tests(self) -> bool:
        is_flatland3 = all(name.startswith("flatland3") for name in self.suites)
        return is_flatland3 and self.tests is None and not (self.envs or self.is_own_test)

    def starting_checkpoint(self) -> Path | None:
        if self.load_policy is None:
            return None
        if (path := file_named(self.load_policy)) is None:
            raise KitError(
                f"--load-policy {self.load_policy} is no checkpoint. Give a file, a run folder, or one of "
                f"{', '.join(SHIPPED)}."
            )
        return path

    def worker_devices(self) -> list[str]:
        """One for each worker."""
        return list(islice(cycle(listed_names(self.worker_device)), self.workers))

    def evaluation_sources(self) -> list[Source]:
        return self.replace(tests=self.evaluation_tests or self.tests).sources()
