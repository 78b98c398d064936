"""The settings of a training run, and their TOML form."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from reinforcement_learning.errors import KitError
from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.policies.resolve import SHIPPED
from reinforcement_learning.railway.selection import EpisodeChoice
from reinforcement_learning.railway.sources import Source
from reinforcement_learning.settings import flag
from reinforcement_learning.text_files import plain_key, read_text

CONFIG_VERSION = 1
BUDGETS = ("minutes", "decisions", "n_episodes")
DEFAULT_MINUTES = 3.0


@dataclass(kw_only=True)
class RunConfig(EpisodeChoice):
    positive = (*BUDGETS, "maps", "concurrent_trains", "n_evaluation_episodes", "num_threads")
    at_most_one = ("curriculum",)

    policy: str = "ppo"
    """The algorithm (ppo, dddqn, ppg, dmc), or a Policy of your own as module:Class."""
    load_policy: str | None = None
    """Start from this checkpoint's weights, observation and learner settings."""
    observation: str | None = None
    """route (the default), tree, or a flatland-rl ObservationBuilder as module:Class."""
    max_depth: int | None = None
    """Depth of the tree observation: 1, 2 (the default) or 3."""
    seed: int = 0

    minutes: float | None = None
    """Budget in minutes of training. With no budget at all, 3."""
    decisions: int | None = None
    """Budget in decisions. Runs with the same seed then give the same weights."""
    n_episodes: int | None = None
    """Budget in episodes."""

    maps: int = 30
    """Maps in each test's pool. Every episode draws a fresh timetable on one."""
    concurrent_trains: int = 4096
    """About how many trains are simulated side by side."""
    curriculum: float = 0.0
    """Begin with the first test, and add the others one by one over this share of the budget."""

    penalty_weight: float = 1.0
    """Reward shaping: the weight of Flatland's own reward, divided by the step limit."""
    arrival_bonus: float = 1.5
    deadlock_penalty: float = 1.0
    track_toll: float = 4.0
    """Charged for a whole step limit on a crowded map, and less for less time or fewer trains."""

    evaluations: int = 6
    """Evaluations on separate seeds, spread over the budget. They choose best.pt. 0 switches them off."""
    n_evaluation_episodes: int = 72
    evaluation_tests: str | None = None
    """The tests to evaluate on, if they are not those trained on."""
    final_levels: int = 3
    """Levels of each test for the closing table, in the stock environment. 0 leaves it out."""
    checkpoint_seconds: float = 60.0
    """Save last.pt this often. With 0, only at the end and on Ctrl-C."""
    checkpoint_interval: int = 0
    """Also save after every so many episodes."""
    save_replay_buffer: bool = False
    """At each save, also write the policy's replay buffer to replay_buffer.pt."""
    restore_replay_buffer: Path | None = None
    """Begin with the replay buffer in this file."""
    keep_checkpoints: bool = True
    """At each such save, also keep the weights in checkpoints/."""
    num_threads: int = 1
    """Threads for torch."""

    workers: int = 0
    """Processes that collect while the learner learns. With 0, one process does both in turn."""
    stragglers: int = 0
    """On-policy learners update without waiting for this many of the slowest workers."""
    worker_device: str = "cpu"
    ray: str | None = None
    """Run the workers as Ray actors: a cluster's address, or local."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [flag(name) for name in BUDGETS if getattr(self, name) is not None]
        if len(given) > 1:
            raise KitError(f"{' and '.join(given)} are each a budget. Choose one.")

        if self.stragglers and self.stragglers >= self.workers:
            raise KitError(f"--stragglers {self.stragglers} leaves no worker to wait for. Raise --workers.")
        if self.ray and not self.workers:
            raise KitError("--ray needs workers to place. Add --workers N.")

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
        elif self.suite is None:
            self.suite = "flatland3"
        if self.tests is None and str(self.suite).startswith("flatland3"):
            # One large test teaches what crowds are like. Evaluating on it would take too long.
            self.tests, self.evaluation_tests = "0-8,11", self.evaluation_tests or "0-8"


def config_text(run: RunConfig, learner: Hyperparameters) -> str:
    return tomli_w.dumps({"format_version": CONFIG_VERSION, **run.plain(), **learner.plain()})


def read_config(path: Path) -> dict[str, Any]:
    """Keys are the flags' names. Tables only group them."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise KitError(f'{path} is not valid TOML: {error}. Write lines like policy = "ppo".') from error
    values: dict[str, Any] = {}
    for outer, content in document.items():
        for key, value in content.items() if isinstance(content, dict) else [(outer, content)]:
            if plain_key(key) in values:
                raise KitError(f"{path} sets {plain_key(key)} twice. Remove one.")
            values[plain_key(key)] = value
    if not values:
        raise KitError(f"{path} holds no settings. Write lines like minutes = 5, or leave out --config.")
    if (version := values.pop("format_version", CONFIG_VERSION)) != CONFIG_VERSION:
        raise KitError(f"{path} has format version {version}. Upgrade flatland-kit.")
    for name in ("envs", "ecml_folder", "restore_replay_buffer"):
        if isinstance(values.get(name), str):
            values[name] = path.parent / values[name]
    if isinstance(start := values.get("load_policy"), str) and start not in SHIPPED:
        values["load_policy"] = str(path.parent / start)
    return values
