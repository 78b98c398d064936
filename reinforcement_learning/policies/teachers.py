"""Any POLICY as a teacher."""

import zlib
from typing import Any

import numpy as np

from reinforcement_learning.batches import NO_LABEL, Decisions
from reinforcement_learning.control.base import Control
from reinforcement_learning.envs.teacher import Teacher
from reinforcement_learning.errors import KitError
from reinforcement_learning.learners.buffers.hidden_states import HiddenStates
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.per_train import unwrapped
from reinforcement_learning.planning.advice import NO_PLAN, Adviser
from reinforcement_learning.planning.plan import plan_state, restore_plan
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.policies.player import decide
from reinforcement_learning.policies.resolve import resolve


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
        self._asked: dict[int, list[int]] = {}  # By lane, in the step before.

    def start(self, lane: int) -> None:
        self._advisers[lane] = Adviser(self.control.episodes.items[lane], self._advisers.get(0))

    def _answers(self, decisions: Decisions) -> np.ndarray:
        asked: dict[int, list[int]] = {}
        for lane, handle in zip(decisions.episode.tolist(), decisions.handle.tolist(), strict=True):
            asked.setdefault(lane, []).append(handle)
        for lane, adviser in self._advisers.items():
            strays = np.flatnonzero(adviser.follow()).tolist()
            self.counts["unasked"] += len(set(strays).difference(self._asked.get(lane, ())))
        self._asked = asked
        answers = [
            NO_LABEL if node == NO_PLAN else self.control.express(lane, handle, node)
            for lane, handles in asked.items()
            for handle, node in zip(handles, self._advisers[lane].advise(handles), strict=True)
        ]
        return np.array(answers, np.int64)

    def lane_state(self, lane: int) -> dict[str, Any]:
        return plan_state(self._advisers[lane].plan)

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        restore_plan(self._advisers[lane].plan, state)


class PolicyTeacher(Teacher):
    """It sees the learner's decisions through its own observation."""

    def __init__(self, name: str, learners_control: Control) -> None:
        super().__init__()
        self._policy, self._builder = resolve(PolicyChoice(name))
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

    def start(self, lane: int) -> None:
        self._builder.observation.start(lane, None)
        self._policy.release_slots(slice(lane * self.control.stride, (lane + 1) * self.control.stride))

    def lane_state(self, lane: int) -> dict[str, Any]:
        hidden = getattr(self._policy, "hidden", None)
        return {"hidden": hidden.read(self._slots(lane))} if isinstance(hidden, HiddenStates) else {}

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        if "hidden" in state:
            hidden, slots = vars(unwrapped(self._policy))["hidden"], self._slots(lane)
            hidden.read(slots)  # Makes room.
            hidden.write(slots, state["hidden"])

    def _slots(self, lane: int) -> np.ndarray:
        return np.arange(self.control.stride) + lane * self.control.stride

    def _answers(self, decisions: Decisions) -> np.ndarray:
        seen = decisions._replace(observation=self._builder.describe(decisions.slot))
        self._policy.reseed(
            zlib.crc32(seen.observation.tobytes())
        )  # So that labels repeat after a reset or resume.
        return decide(self._policy, seen, train=False)
