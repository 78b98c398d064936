"""The one interface of every learner, the planner, and a policy of your own."""

import copy
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.common.per_train import PerTrainCalls


class Policy:
    """Override `act`, and `step` to learn. For speed, override `act_batch` and `step_batch` instead.

    The kit gives a subclass's constructor those of these arguments that it names: `state_size`,
    `action_size`, `num_agents` (always the limit, 10,000), `evaluation_mode`, `parts`, and `in_parameters`,
    an object with DDDQN's flags as attributes. Any other argument becomes a flag of `train`, if its default
    is a number, a text or a truth value.

    Attributes:
        observation: A name or a kernel, for when no flag names one.
        train_defaults: Flags of `train` that suit it better than the kit's, as a dict.
        works_on_workers: Set it to False if `step_batch` needs what `act_batch` has kept.
        note_size: Columns of `decisions.note`, in which `act_batch` can leave numbers for `step_batch`.
        on_policy_batch: Transitions for each update, if they must come from the latest weights.
    """

    observation: ClassVar[Any] = "route"
    train_defaults: ClassVar[dict[str, Any]] = {}
    works_on_workers: ClassVar[bool] = True
    note_size: int = 0
    on_policy_batch: int = 0

    def act(self, handle: int, state: Any, eps: float = 0.0) -> Any:
        """Choose an action for one train. `eps` is the probability of exploring.

        Return a whole number: an `int`, a numpy integer, a 0-d array or a tensor.
        """
        raise NotImplementedError(f"{type(self).__name__} must define act(self, handle, state, eps).")

    def step(self, handle: int, state: Any, action: int, reward: float, next_state: Any, done: bool) -> None:
        """Learn from one train's transition, which may span many steps.

        `--gamma` discounts only the rewards within it. `step_batch` also gets the discount for what follows.
        """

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
        return PerTrainCalls(self).act_batch(decisions, eps)

    def step_batch(self, transitions: Transitions) -> None:
        """Learn from the transitions that one step has completed."""
        PerTrainCalls(self).step_batch(transitions)

    def release_slots(self, slots: slice) -> None:
        """These slots now belong to the trains of a new episode."""

    def reseed(self, seed: int) -> None:
        """Called before each episode that is played for a score, so that results repeat.

        The global generators of Python, numpy and torch are reseeded too.
        """

    def set_progress(self, fraction: float) -> None:
        """How much of the training budget is used, for schedules."""

    def metrics(self) -> dict[str, float]:
        """Numbers to log while training."""
        return {}

    def training_state(self) -> dict[str, Any]:
        """What else `--resume` needs, as arrays and plain data.

        Modules, optimisers, a `ReplayBuffer`, random generators, numbers and arrays are kept without it.
        """
        return {}

    def load_training_state(self, state: dict[str, Any]) -> None:
        """Restore what `training_state` returned."""

    def save_replay_buffer(self, filename: str | Path) -> None:
        """For `--save-replay-buffer`."""

    def load_replay_buffer(self, filename: str | Path) -> None:
        """For `--restore-replay-buffer`."""
