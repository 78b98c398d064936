"""What every control does."""

from typing import Any, ClassVar

import numpy as np

from reinforcement_learning.kernels.compiled_list import CompiledList
from reinforcement_learning.kernels.compiler import kernel
from reinforcement_learning.railway.episode import NOWHERE, Episode, restore_array
from reinforcement_learning.railway.motion import nearest_exit
from reinforcement_learning.railway.waits import WAIT, is_waiting, second_way, train_in_the_way

SIGHT = 70  # How far ahead a train that stands may be waiting for another.


class Control:
    """Serves many episodes at once. Each step takes one `ask`, and then one `command`.

    A train's slot is its episode's lane times `stride`, plus its handle.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # Raise it whenever who is asked, a mask or an answer changes its meaning.
    action_names: ClassVar[tuple[str, ...]]
    unasked_mask: ClassVar[tuple[bool, ...]]  # What a user's own loop is shown for a train without a choice.
    option_names: ClassVar[tuple[str, ...]] = ()  # The constructor's arguments.
    # By slot: the planned cost that the last `command` has shown a train's answer to save, if it can tell.
    gains: np.ndarray | None = None

    def layout(self) -> dict[str, Any]:
        """All that a checkpoint must know to rebuild this control."""
        return {"name": self.name, "version": self.version}

    def open(self, episodes: CompiledList[Episode], shares: list[range], stride: int) -> None:
        """Each share of the lanes may be served by another thread."""
        self.episodes, self.stride = episodes, stride
        self._waits = np.zeros(shares[-1].stop * stride, WAIT)  # By slot. `command` keeps them up to date.

    def start(self, lane: int, seed: int) -> None:
        """A new episode has been put into this lane."""
        self._waits_in(lane).view(np.uint8).fill(0)

    def ask(self, lanes: range, slots: np.ndarray, masks: np.ndarray) -> int:
        """Fill a row of each for every train that must choose now, and count them."""
        raise NotImplementedError

    def command(self, lanes: range, choices: np.ndarray) -> None:
        """Set every train's Flatland action. `choices` is by slot, with -1 for trains that gave none."""
        raise NotImplementedError

    def express(self, lane: int, handle: int, node: int) -> int:
        """The answer that sends this asked train into that node, or that holds it if that is NOWHERE."""
        raise NotImplementedError

    def explain(self, lane: int) -> np.ndarray:
        """Why each of this episode's trains stands, and for whom it waits, as WAIT records."""
        waits = self._waits_in(lane)
        self._find_blockers(lane, waits)
        return waits

    def branches(self, lane: int) -> np.ndarray | None:
        """[train, answer]: the node that each of an asked train's first answers leads to, for replays."""
        return None

    def _find_blockers(self, lane: int, waits: np.ndarray) -> None:
        _find_blockers(self.episodes.typed, lane, waits, np.empty(SIGHT, np.int32))

    def _waits_in(self, lane: int) -> np.ndarray:
        return self._waits[lane * self.stride :][: len(self.episodes.items[lane].trains)]

    def lane_state(self, lane: int) -> dict[str, Any]:
        """What `restore_lane` needs to bring a freshly started episode to this point."""
        return {"waits": self._waits_in(lane)}

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        if "waits" in state:  # Checkpoints of version 1 have none.
            restore_array(self._waits_in(lane), state["waits"])


@kernel
def _find_blockers(episodes: Any, lane: int, waits: np.ndarray, path: np.ndarray) -> None:
    """Along the shortest paths, for a control that knows no better."""
    episode = episodes[lane]
    for handle in range(len(waits)):
        train, wait = episode.trains[handle], waits[handle]
        best = train.start if train.node == NOWHERE else nearest_exit(episode, train.node, train.goal)
        for way in range(2):
            here, length = second_way(episode, train, best, wait.reason) if way else best, 0
            while is_waiting(episode, train, wait) and here != NOWHERE and length < len(path):
                path[length], length = here, length + 1
                here = (
                    nearest_exit(episode, here, train.goal)
                    if episode.distances[train.goal, here]
                    else NOWHERE
                )
            wait.blockers[way] = train_in_the_way(episode, handle, path[:length], wait.reason)
