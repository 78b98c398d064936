"""The settings of a training run."""

from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from reinforcement_learning.envs.shaping import ShapingFlags
from reinforcement_learning.errors import KitError
from reinforcement_learning.observations.flags import BuilderFlags
from reinforcement_learning.policies.names import SHIPPED
from reinforcement_learning.scenarios.selection import EpisodeChoice
from reinforcement_learning.scenarios.sources import Source
from reinforcement_learning.settings import Amount, Count, PositiveAmount, PositiveCount, Share, flag
from reinforcement_learning.user_code import listed_names

BUDGETS = ("minutes", "decisions", "n_episodes")
DEFAULT_MINUTES = 3.0
# For the built-in learners under dispatch. By its own reward, every train would book first. And with its
# later gains in sight, it would book badly, so as to have more to claim.
DISPATCH_DEFAULTS = {
    "plays": 8,
    "penalty_weight": 0.0,
    "arrival_bonus": 0.0,
    "track_toll": 0.0,
    "gamma": 0.0,
    "learning_rate": 1e-3,
    "epochs": 3,
    "rollout_size": 8192,
    "entropy_coefficient": 0.0,
    "greedy": True,
}


@dataclass(kw_only=True)
class RunConfig(ShapingFlags, BuilderFlags, EpisodeChoice):
    policy: str = "ppo"
    """The algorithm (ppo, dddqn, ppg, dmc, bc), or a Policy of your own as module:Class."""
    load_policy: str | None = None
    """Start from this checkpoint's weights, observation and learner settings. Flags may widen it."""
    seed: Count = 0
    """Seeds the first weights, the episodes and exploration."""

    minutes: PositiveAmount | None = None
    """Budget in minutes of training. With no budget at all, 3."""
    decisions: PositiveCount | None = None
    """Budget in decisions. Runs with the same seed then give the same weights."""
    n_episodes: PositiveCount | None = None
    """Budget in episodes."""

    maps: PositiveCount = 30
    """Maps in each test's pool. Every episode draws a fresh timetable on one."""
    concurrent_trains: PositiveCount = 4096
    """About how many trains are simulated side by side. An episode counts as at least 4."""
    curriculum: Share = 0.0
    """Begin with the first test, and add the others one by one over this share of the budget."""

    plays: PositiveCount = 1
    """Play each episode this often, with the same breakdowns, and reward a play for beating the others."""
    team_weight: Amount = 30.0
    """With --plays: each train gets this times its play's score less the mean of the other plays."""
    team_arrivals: Amount = 0.05
    """With --plays: the weight with which the share of trains that arrived is added to that score."""
    evaluations: Count = 6
    """Evaluations on separate seeds, spread over the budget. They choose best.pt. 0 switches them off."""
    n_evaluation_episodes: PositiveCount = 72
    """Episodes in each of them."""
    evaluation_tests: str | None = None
    """The tests to evaluate on, if they are not those trained on."""
    final_levels: Count = 3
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
    threads: PositiveCount = 1
    """Threads for the simulator and the observation. Results do not depend on their number."""

    num_threads: PositiveCount = 1
    """Threads for torch."""

    workers: Count = 0
    """Processes that collect while the learner learns. With 0, one process does both in turn."""
    stragglers: Count = 0
    """On-policy learners update without waiting for this many of the slowest workers."""
    worker_device: str = "cpu"
    """The workers' torch device, or several with commas between them, which are dealt out in turn."""
    ray: str | None = None
    """Run the workers as Ray actors: a cluster's address, or local."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [flag(name) for name in BUDGETS if getattr(self, name) is not None]
        if len(given) > 1:
            raise KitError(f"{' and '.join(given)} are each a budget. Choose one.")

        if self.stragglers and self.stragglers >= self.workers:
            raise KitError(f"--stragglers {self.stragglers} leaves no worker to wait for. Raise --workers.")
        if not 0 < len(listed_names(self.worker_device)) <= max(self.workers, 1):
            raise KitError(
                f"--worker-device cannot be {self.worker_device!r}. Give from one device to --workers."
            )
        if self.plays == 1 and (self.team_weight, self.team_arrivals) != (
            RunConfig.team_weight,
            RunConfig.team_arrivals,
        ):
            raise KitError(
                "--team-weight and --team-arrivals compare plays. Add --plays 8, or leave them out."
            )
        if self.ray and not self.workers:
            raise KitError("--ray needs workers to place. Add --workers N.")

    def worker_devices(self) -> list[str]:
        """One for each worker."""
        return list(islice(cycle(listed_names(self.worker_device)), self.workers))

    def evaluation_sources(self) -> list[Source]:
        return replace(self, tests=self.evaluation_tests or self.tests).sources()

    def settle(self) -> None:
        """Spell out the defaults that depend on other settings, so that a resume cannot differ."""
        if all(getattr(self, name) is None for name in BUDGETS):
            self.minutes = DEFAULT_MINUTES
        self.rewards = self.reward_name
        self.restore_replay_buffer = self.restore_replay_buffer and self.restore_replay_buffer.resolve()
        if self.load_policy and self.load_policy not in SHIPPED:
            self.load_policy = str(Path(self.load_policy).resolve())
        self.ecml_folder = self.ecml_folder and self.ecml_folder.resolve()
        if self.envs:
            self.envs = self.envs.resolve()
        elif self.suite is None and not self.is_own_test:
            self.suite = "flatland3"
        if self.tests is None and str(self.suite).startswith("flatland3"):
            # One large test teaches what crowds are like. Evaluating on it would take too long.
            self.tests, self.evaluation_tests = "0-8,11", self.evaluation_tests or "0-8"
