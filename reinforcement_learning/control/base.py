"""What every control does."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.railway.blame import ways_to_follow
from reinforcement_learning.railway.episode import NOWHERE, Episode, Record, restore_array
from reinforcement_learning.railway.motion import nearest_exit
from reinforcement_learning.railway.signs import blank_signs
from reinforcement_learning.railway.waits import WAIT, is_waiting, second_way, train_in_the_way

SIGHT = 70  # How far ahead a train that stands may be waiting for another.


class AutomaticMoves(NamedTuple):
    """The trains that are about to leave their cell without being asked, with a row for each."""

    slots: np.ndarray
    answers: np.ndarray  # That amount to the same move.
    masks: np.ndarray  # Of the answers that it could give instead, and that one.
    signs: np.ndarray  # As `Control.signs`, as if these trains were asked.


class Control:
    """Serves many episodes at once. Each step takes one `ask`, and then one `command`.

    A train's slot is its episode's env index times `max_trains`, plus its handle.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # Raise it whenever who is asked, a mask or an answer changes its meaning.
    action_names: ClassVar[tuple[str, ...]]
    unasked_mask: ClassVar[tuple[bool, ...]]  # What a user's own loop is shown for a train without a choice.
    option_names: ClassVar[tuple[str, ...]] = ()  # The constructor's arguments.
    # By slot: the planned cost that the last `command` has shown a train's answer to save, if it can tell.
    gains: np.ndarray | None = None

    def options(self) -> dict[str, Any]:
        return {}

    def open(self, episodes: CompiledList[Episode], shares: list[range], max_trains: int) -> None:
        """Each share of the envs may be served by another thread."""
        self.episodes, self.max_trains = episodes, max_trains
        self.waits = np.zeros(shares[-1].stop * max_trains, WAIT)  # By slot. `command` keeps them.
        self.signs_by_env = blank_signs(shares[-1].stop, max_trains)

    def start(self, env_index: int, seed: int) -> None:
        """A new episode has been put into this env."""
        self._waits_in(env_index).view(np.uint8).fill(0)

    def ask(self, env_indices: range, slots: np.ndarray, masks: np.ndarray) -> int:
        """Fill a row of each for every train that must choose now, and count them."""
        raise NotImplementedError

    def automatic_moves(self, env_indices: range) -> AutomaticMoves:
        """After `ask`."""
        nobody = np.zeros(0, np.int64)
        return AutomaticMoves(nobody, nobody, np.zeros((0, len(self.action_names)), bool), self.signs_by_env)

    def insist_on(self, slots: np.ndarray) -> None:
        """From the next `ask` until the step, these trains make no automatic move."""

    def note_forbidden(self, slots: np.ndarray, masks: np.ndarray) -> None:
        """A user's mask has narrowed the answers of these trains to those."""

    def command(self, env_indices: range, choices: np.ndarray) -> None:
        """Set every train's Flatland action. `choices` is by slot, with -1 for trains that gave none."""
        raise NotImplementedError

    def express(self, env_index: int, handle: int, node: int) -> int:
        """The answer that sends this asked train into that node, or that holds it if that is NOWHERE."""
        raise NotImplementedError

    def explain(self, env_index: int) -> np.ndarray:
        """Why each of this episode's trains stands, and for whom it waits, as WAIT records."""
        self._find_blockers(range(env_index, env_index + 1), for_blame=False)
        return self._waits_in(env_index)

    def queues(self, env_indices: range) -> np.ndarray:
        """WAIT records by slot. Where blame is due in these envs, the first blockers are filled in."""
        self._find_blockers(env_indices, for_blame=True)
        return self.waits

    def signs(self, env_indices: range) -> np.ndarray:
        """[env, handle]: what users' kernels are told. Up to date for these envs."""
        return self.signs_by_env

    def _find_blockers(self, env_indices: range, for_blame: bool) -> None:
        ends, path = (env_indices.start, env_indices.stop), np.empty(SIGHT, np.int32)
        _find_blockers(self.episodes.typed, *ends, self.max_trains, self.waits, for_blame, path)

    def _waits_in(self, env_index: int) -> np.ndarray:
        return self.waits[env_index * self.max_trains :][: len(self.episodes.items[env_index].trains)]

    def env_state(self, env_index: int) -> dict[str, Any]:
        """What `restore_env` needs to bring a freshly started episode to this point."""
        return {"waits": self._waits_in(env_index)}

    def restore_env(self, env_index: int, state: dict[str, Any]) -> None:
        restore_array(self._waits_in(env_index), state["waits"])


@jit
def _find_blockers(
    episodes: Any, first: int, end: int, max_trains: int, waits: np.ndarray, for_blame: bool, path: np.ndarray
) -> None:
    for env_index in range(first, end):
        episode = episodes[env_index]
        for way in range(ways_to_follow(episode, for_blame)):
            for handle in range(len(episode.trains)):
                _find_blocker(episode, handle, waits[env_index * max_trains + handle], way, path)


@inline_jit
def _find_blocker(episode: Episode, handle: int, wait: Record, way: int, path: np.ndarray) -> None:
    """Along the shortest paths, for a control that knows no better."""
    train = episode.trains[handle]
    best = train.start if train.node == NOWHERE else nearest_exit(episode, train.node, train.goal)
    here, length = second_way(episode, train, best, wait.reason) if way else best, 0
    while is_waiting(episode, train, wait) and here != NOWHERE and length < len(path):
        path[length], length = here, length + 1
        here = nearest_exit(episode, here, train.goal) if episode.distances[train.goal, here] else NOWHERE
    wait.blockers[way] = train_in_the_way(episode, handle, path[:length], wait.reason)
