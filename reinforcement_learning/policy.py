"""The one interface of every learner, the planner, and a policy of your own."""

import copy
import tempfile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.common.per_train import PerTrainAdapter


class Preferences(NamedTuple):
    """How a policy rated each action in its latest batch of decisions, for replays."""

    kind: str  # "probability" or "value"
    values: np.ndarray


class Policy(PerTrainAdapter):
    """Override `act`, and `step` to learn. For speed, override `act_batch` and `step_batch` instead.

    The kit gives a subclass's constructor those of these arguments that it names: `state_size`,
    `action_size`, `num_agents` (always the limit, 10,000), `evaluation_mode`, `parts`, and `in_parameters`,
    an object with DDDQN's flags as attributes.

    Attributes:
        observation: A name or a kernel, for when no flag names one.
        train_defaults: Flags of `train` that suit it better than the kit's, as a dict.
        works_on_workers: Set it to False if `step_batch` needs what `act_batch` has kept.
        note_size: Columns of `decisions.note`, in which `act_batch` can leave numbers for `step_batch`.
        on_policy_batch: Transitions for each update, if they must come from the latest weights.
    """

    observation: ClassVar[Any] = "route"
    observation_is_fixed: ClassVar[bool] = False  # It can use no other.
    train_defaults: ClassVar[dict[str, Any]] = {}
    works_on_workers: ClassVar[bool] = True
    samples_actions: bool = False  # From the probabilities that it then shows in `preferences`.
    note_size: int = 0
    on_policy_batch: int = 0
    data_is_stale: bool = False  # Set by the trainer if transitions come from weights before the last update.
    teacher: str | None = None  # The POLICY that is to label its decisions in training.
    preferences: Preferences | None = None
    config_type: ClassVar[Any] = None  # The settings model of a built-in learner.
    # `load_policy` sets these.
    builder: Any = None
    loaded_from: str | None = None
    trained_rewards: str | None = None

    def act(self, handle: int, state: Any, eps: float = 0.0) -> Any:
        """Choose an action for one train. `eps` is the probability of exploring.

        Return a whole number: an `int`, a numpy integer, a 0-d array or a tensor.
        """
        raise NotImplementedError(f"{type(self).__name__} must define act(self, handle, state, eps).")

    def step(self, handle: int, state: Any, action: int, reward: float, next_state: Any, done: bool) -> None:
        """Learn from one train's transition."""

    def save(self, filename: str) -> None:
        """Write what was learned to this file, or to files whose names begin with its name.

        They go into the checkpoint. A class that has `step` needs `save` and `load`.
        """

    def load(self, filename: str) -> None:
        """Read what `save` wrote."""

    def reset(self, env: Any = None) -> None:
        """Called before each episode with the stock environment, or with None on the compiled one."""

    def start_episode(self, train: bool) -> None:
        """`train` says whether it will learn. Training in batches calls no episode hooks."""

    def end_episode(self, train: bool) -> None:
        """Called after an episode's last step."""

    def start_step(self, train: bool) -> None:
        """Called before a step's calls of `act`."""

    def end_step(self, train: bool) -> None:
        """Called after a step's calls of `act`."""

    def clone(self) -> Self:
        """An independent copy. While a policy trains in batches, its evaluations play one."""
        return copy.deepcopy(self)

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        """An action for each row. The rows come from many episodes."""
        return self._act_on_each(decisions, eps)

    def step_batch(self, transitions: Transitions) -> None:
        """Learn from the transitions that one step has completed."""
        self._step_on_each(transitions)

    def release_slots(self, slots: slice) -> None:
        """These slots now belong to the trains of a new episode."""

    def slot_state(self, slots: slice) -> dict[str, np.ndarray]:
        """What it remembers of these trains, for look-ahead and for saving a teacher."""
        return {}

    def restore_slots(self, slots: slice, state: dict[str, np.ndarray]) -> None: ...

    def reseed(self, seed: int) -> None:
        """Called before each episode that is played for a score, so that results repeat.

        The global generators of Python, numpy and torch are reseeded too.
        """

    def set_progress(self, fraction: float) -> None:
        """How much of the training budget is used, for schedules."""

    def metrics(self) -> dict[str, float]:
        """Numbers to log while training."""
        return {}

    def for_evaluation(self) -> Self:
        """The policy that plays the evaluation episodes during training. It is never asked to learn."""
        # In batches, training episodes are under way, and the policy may hold state for their slots.
        return self.clone() if self.works_in_batches else self

    def weights(self) -> dict[str, Any]:
        """What a checkpoint needs for playing, as arrays and plain data. By default, what `save` writes."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(str(Path(folder) / "policy"))
            files = [path for path in Path(folder).rglob("*") if path.is_file()]
            return {path.relative_to(folder).as_posix(): np.fromfile(path, np.uint8) for path in files}

    def load_weights(self, weights: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in weights.items():
                path = (Path(folder) / name).resolve()
                if not path.is_relative_to(Path(folder).resolve()):
                    raise ValueError(f"{name!r} is no name that save() could have written")
                path.parent.mkdir(parents=True, exist_ok=True)
                content.tofile(path)
            self.load(str(Path(folder) / "policy"))

    def training_state(self) -> dict[str, Any]:
        """What `--resume` needs besides the weights, as arrays and plain data: optimisers, for example."""
        return {}

    def load_training_state(self, state: dict[str, Any]) -> None:
        """Restore what `training_state` returned."""

    def save_replay_buffer(self, filename: str | Path) -> None: ...

    def load_replay_buffer(self, filename: str | Path) -> None: ...


def overrides(policy: Policy, *methods: str) -> bool:
    """Whether it has any of these methods in a form of its own."""
    kind = type(policy)
    return any(getattr(kind, name, None) is not getattr(Policy, name, None) for name in methods)
