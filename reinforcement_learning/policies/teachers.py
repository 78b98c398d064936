"""Any POLICY as a teacher."""

import zlib
from typing import Any

import numpy as np

from reinforcement_learning.common.batches import NO_LABEL, Decisions
from reinforcement_learning.control.base import Control
from reinforcement_learning.envs.teacher import Teacher
from reinforcement_learning.errors import KitError
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.planning.advice import NO_PLAN, Adviser
from reinforcement_learning.planning.plan import plan_state, restore_plan
from reinforcement_learning.policies.abilities import hidden_states_of
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.player import decide
from reinforcement_learning.policies.spec import parse_policy


def new_teacher(name: str, learners_builder: Builder) -> Teacher:
    return PlannerTeacher() if name == "planner" else PolicyTeacher(name, learners_builder.control)


class PlannerTeacher(Teacher):
    def open(self, control: Control) -> None:
        super().open(control)
        if type(control).express is Control.express:
            raise KitError(
                f"The planner's moves are no answers under {control.name}. Choose another teacher."
            )
        self._advisers: dict[int, Adviser] = {}
        self._asked: dict[int, list[int]] = {}  # By env, in the step before.

    def start(self, env_index: int) -> None:
        self._advisers[env_index] = Adviser(self.control.episodes.items[env_index], self._advisers.get(0))

    def _answers(self, decisions: Decisions) -> np.ndarray:
        asked: dict[int, list[int]] = {}
        for env_index, handle in zip(decisions.episode.tolist(), decisions.handle.tolist(), strict=True):
            asked.setdefault(env_index, []).append(handle)
        for env_index, adviser in self._advisers.items():
            strays = np.flatnonzero(adviser.follow()).tolist()
            self.counts["unasked"] += len(set(strays).difference(self._asked.get(env_index, ())))
        self._asked = asked
        answers = [
            NO_LABEL if node == NO_PLAN else self.control.express(env_index, handle, node)
            for env_index, handles in asked.items()
            for handle, node in zip(handles, self._advisers[env_index].advise(handles), strict=True)
        ]
        return np.array(answers, np.int64)

    def env_state(self, env_index: int) -> dict[str, Any]:
        return plan_state(self._advisers[env_index].plan)

    def restore_env(self, env_index: int, state: dict[str, Any]) -> None:
        restore_plan(self._advisers[env_index].plan, state)


class PolicyTeacher(Teacher):
    """It sees the learner's decisions through its own observation."""

    def __init__(self, name: str, learners_control: Control) -> None:
        super().__init__()
        player = load(parse_policy(name))
        self._policy, self._builder = player.policy, player.builder
        if self._builder.control.name != learners_control.name:
            raise KitError(
                f"The teacher {name} answers under {self._builder.control.name}, and the learner under "
                f"{learners_control.name}. Choose the same --control, or the teacher planner."
            )
        if self._builder.observation.needs_stock_env:
            raise KitError(
                f"The teacher {name} needs the stock environment. Choose one with a built-in observation."
            )

    def open(self, control: Control) -> None:
        super().open(control)
        self._builder.use_control(control)
        self._builder.observation.open(control)

    def start(self, env_index: int) -> None:
        self._builder.observation.start(env_index, None)
        self._policy.release_slots(self._slots(env_index))

    def env_state(self, env_index: int) -> dict[str, Any]:
        return hidden_states_of(self._policy).state(self._slots(env_index))

    def restore_env(self, env_index: int, state: dict[str, Any]) -> None:
        hidden_states_of(self._policy).restore(self._slots(env_index), state)

    def _slots(self, env_index: int) -> slice:
        return slice(env_index * self.control.max_trains, (env_index + 1) * self.control.max_trains)

    def _answers(self, decisions: Decisions) -> np.ndarray:
        seen = decisions._replace(observation=self._builder.describe(decisions.slot))
        # So that labels repeat after a reset or resume.
        self._policy.reseed(zlib.crc32(seen.observation.tobytes()))
        return decide(self._policy, seen, train=False)
