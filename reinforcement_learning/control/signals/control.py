"""At a decision point, a train takes the best branch, takes the other, or holds."""

from typing import Any, ClassVar

import numpy as np

from reinforcement_learning.control.base import AutomaticMoves, Control
from reinforcement_learning.control.signals.asking import moves_by_itself, set_signal
from reinforcement_learning.control.signals.drivers import start_drivers, update_drivers
from reinforcement_learning.control.signals.interlocking import command_trains
from reinforcement_learning.control.signals.memory import (
    BEST,
    HOLD,
    KEPT_FIELDS,
    Constants,
    SignalsMemory,
    clear_memory,
    new_memory,
    new_shared_arrays,
)
from reinforcement_learning.control.signals.routing import next_on_route, trace_best_path
from reinforcement_learning.control.signals.signs import write_sign, write_signs
from reinforcement_learning.kernels.arrays import prefetch
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.railway.blame import ways_to_follow
from reinforcement_learning.railway.episode import NEVER, NOBODY, NOWHERE, Episode, Record, restore_array
from reinforcement_learning.railway.waits import is_waiting, second_way, train_in_the_way


class Signals(Control):
    name, version = "signals", 2
    constants: ClassVar[Constants] = Constants(
        opposed_cost=3, oncoming_cost=40, halted_cost=8, jam_cost=3, order_reach=12, order_reach_with_stops=50
    )
    default_options: ClassVar[dict[str, int]] = {
        "trap_mask": True,
        "standoff_mask": True,
        "order_mask": True,
        "ask_when_clear": False,
        "congestion_costs": True,
        "hold_steps": 3,
        "hold_steps_off_map": 8,
    }
    action_names: ClassVar[tuple[str, ...]] = ("best", "other", "hold")
    unasked_mask: ClassVar[tuple[bool, ...]] = (False, False, True)
    option_names = tuple(default_options)
    has_branches = True  # As its answers.

    def __init__(self, **options: int) -> None:
        self._options = self.default_options | options

    def options(self) -> dict[str, Any]:
        return self._options

    def open(self, episodes: CompiledList[Episode], shares: list[range], max_trains: int) -> None:
        super().open(episodes, shares, max_trains)
        # A hold of NEVER outlasts any episode, and cannot overflow the clock.
        options: dict[str, float] = {name: min(value, NEVER) for name, value in self._options.items()}
        options |= self.constants._asdict()
        self._shared = [arrays for share in shares for arrays in [new_shared_arrays(options)] * len(share)]
        self.memories: CompiledList[SignalsMemory] = CompiledList()
        self._served: dict[int, Episode] = {}

    def start(self, env_index: int, seed: int) -> None:
        super().start(env_index, seed)
        episode = self.episodes.items[env_index]
        if self._served.get(env_index) is not episode:  # Or it was drawn anew in place, on the same map.
            self._served[env_index] = episode
            self.memories.put(env_index, new_memory(episode, self._shared[env_index]))
        _start(self.episodes.typed, self.memories.typed, env_index, seed)

    def for_kernels(self) -> tuple[Any, Any, int]:
        """The first arguments of a kernel that serves many episodes."""
        return self.episodes.typed, self.memories.typed, self.max_trains

    def ask(self, env_indices: range, slots: np.ndarray, masks: np.ndarray) -> int:
        return ask_all(*self.for_kernels(), env_indices.start, env_indices.stop, slots, masks)

    def automatic_moves(self, env_indices: range) -> AutomaticMoves:
        slots = np.empty(len(env_indices) * self.max_trains, np.int64)
        masks = np.zeros((len(slots), len(self.action_names)), bool)
        signs, ends = self.signs(env_indices).copy(), (env_indices.start, env_indices.stop)
        count = _list_automatic_moves(*self.for_kernels(), *ends, self.has_branches, slots, masks, signs)
        return AutomaticMoves(slots[:count], np.full(count, BEST), masks[:count], signs)

    def insist_on(self, slots: np.ndarray) -> None:
        _insist_on(*self.for_kernels(), slots)

    def note_forbidden(self, slots: np.ndarray, masks: np.ndarray) -> None:
        _note_forbidden(
            self.memories.typed, self.max_trains, slots[~masks[:, :-1].any(axis=1)]
        )  # The last holds.

    def command(self, env_indices: range, choices: np.ndarray) -> None:
        command_all(*self.for_kernels(), env_indices.start, env_indices.stop, choices, self.waits)

    def express(self, env_index: int, handle: int, node: int) -> int:
        branches = self.memories.items[env_index].drivers["branches"][handle]
        return HOLD if node == NOWHERE else branches.tolist().index(node)

    def signs(self, env_indices: range) -> np.ndarray:
        ends = env_indices.start, env_indices.stop
        write_signs(self.episodes.typed, self.memories.typed, *ends, self.has_branches, self.signs_by_env)
        return self.signs_by_env

    def _find_blockers(self, env_indices: range, for_blame: bool) -> None:
        find_blockers(*self.for_kernels(), env_indices.start, env_indices.stop, self.waits, for_blame)

    def env_state(self, env_index: int) -> dict[str, Any]:
        memory = self.memories.items[env_index]
        return super().env_state(env_index) | {name: getattr(memory, name) for name in KEPT_FIELDS}

    def restore_env(self, env_index: int, state: dict[str, Any]) -> None:
        super().restore_env(env_index, state)
        for name in state.keys() & KEPT_FIELDS:
            restore_array(getattr(self.memories.items[env_index], name), state[name])


class FirstSignals(Signals):
    version = 1
    default_options = Signals.default_options | {"order_mask": False, "hold_steps": 4}


@jit
def _start(episodes: Any, memories: Any, env_index: int, seed: int) -> None:
    clear_memory(memories[env_index], seed)
    start_drivers(episodes[env_index], memories[env_index])


@jit
def ask_all(
    episodes: Any, memories: Any, max_trains: int, first: int, end: int, slots: np.ndarray, masks: np.ndarray
) -> int:
    count = 0
    for env_index in range(first, end):
        if env_index + 1 < end:
            _prefetch_env(episodes, memories, env_index + 1)
        episode, memory = episodes[env_index], memories[env_index]
        update_drivers(episode, memory)
        for handle in range(len(episode.trains)):
            if set_signal(episode, memory, handle):
                slots[count] = env_index * max_trains + handle
                for action in range(3):
                    masks[count, action] = memory.drivers[handle].legal[action]
                count += 1
    return count


@jit
def _list_automatic_moves(
    episodes: Any,
    memories: Any,
    max_trains: int,
    first: int,
    end: int,
    has_branches: bool,
    slots: np.ndarray,
    masks: np.ndarray,
    signs: np.ndarray,
) -> int:
    count = 0
    for env_index in range(first, end):
        episode = episodes[env_index]
        for handle, driver in enumerate(memories[env_index].drivers):
            if moves_by_itself(episode, episode.trains[handle], driver):
                slots[count] = env_index * max_trains + handle
                for action in range(3):
                    masks[count, action] = driver.legal[action]
                write_sign(episode, memories[env_index], handle, True, has_branches, signs[env_index, handle])
                count += 1
    return count


@jit
def _insist_on(episodes: Any, memories: Any, max_trains: int, slots: np.ndarray) -> None:
    for slot in slots:
        env_index, handle = divmod(slot, max_trains)
        memories[env_index].drivers[handle].ask_until = episodes[env_index].clock[0].step + 1


@jit
def _note_forbidden(memories: Any, max_trains: int, slots: np.ndarray) -> None:
    for slot in slots:
        memories[slot // max_trains].drivers[slot % max_trains].is_forbidden = True


@jit
def command_all(
    episodes: Any,
    memories: Any,
    max_trains: int,
    first: int,
    end: int,
    choices: np.ndarray,
    waits: np.ndarray,
) -> None:
    for env_index in range(first, end):
        if env_index + 1 < end:
            _prefetch_env(episodes, memories, env_index + 1)
        first_slot = env_index * max_trains
        command_trains(episodes[env_index], memories[env_index], choices[first_slot:], waits[first_slot:])


@jit
def find_blockers(
    episodes: Any, memories: Any, max_trains: int, first: int, end: int, waits: np.ndarray, for_blame: bool
) -> None:
    for env_index in range(first, end):
        episode, memory = episodes[env_index], memories[env_index]
        for way in range(ways_to_follow(episode, for_blame)):
            for handle in range(len(episode.trains)):
                _find_blocker(episode, memory, handle, waits[env_index * max_trains + handle], way)


@inline_jit
def _find_blocker(episode: Episode, memory: SignalsMemory, handle: int, wait: Record, way: int) -> None:
    """Along a waiting train's route, or along its other branch."""
    train, driver, length = episode.trains[handle], memory.drivers[handle], 0
    if is_waiting(episode, train, wait):
        off_map = train.node == NOWHERE
        best = train.start if off_map else next_on_route(episode, memory, train.node, driver.goal)
        entry = second_way(episode, train, best, wait.reason) if way else best
        if entry != NOWHERE:
            memory.scratch[0], length = entry, 1
            if episode.resources[episode.nodes[entry].resource].occupant in (NOBODY, handle):
                length = trace_best_path(episode, memory, handle, entry)
    wait.blockers[way] = train_in_the_way(episode, handle, memory.scratch[:length], wait.reason)


@inline_jit
def _prefetch_env(episodes: Any, memories: Any, env_index: int) -> None:
    episode, memory = episodes[env_index], memories[env_index]
    prefetch(episode.clock)
    prefetch(episode.trains)
    prefetch(memory.summary)
    prefetch(memory.drivers)
