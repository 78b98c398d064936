"""A builder is a control with an observation. It serves many episodes at once, or one stock `RailEnv`."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.common.kept_code import name_for
from reinforcement_learning.control.base import Control
from reinforcement_learning.control.five_actions import FiveActions
from reinforcement_learning.control.signals.control import FirstSignals, Signals
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.layout import Layout, Leaves
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.observations.base import Blank, Observation
from reinforcement_learning.observations.own_kernels import with_kernels
from reinforcement_learning.observations.route import FirstRoute, Route
from reinforcement_learning.observations.shapes import Shapes
from reinforcement_learning.observations.tree import StockTree
from reinforcement_learning.observations.user_mask import UserMask
from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.railway.user_functions import UserKernel
from reinforcement_learning.railway.view import View, view_of
from reinforcement_learning.stock.mirror import Mirror, actions_of


class Builder(ObservationBuilder):
    """Each step takes one `observe`, one `choose` and one `command`."""

    size: int
    action_count: int
    features: Sequence[Any] = ()  # A subclass may list kernels of its own here.

    def __init__(self, control: Control, observation: Observation, shapes: Shapes | None = None) -> None:
        super().__init__()
        self.name, self.observation = observation.name, observation
        self.use_features([name_for(function) for function in self.features], shapes or Shapes())
        self.use_control(control)
        self.use_mask(None)
        self._mirror: Mirror | None = None

    def use_features(self, names: list[str], shapes: Shapes) -> None:
        """These kernels' values follow the observation's own."""
        features = {kernel.name: kernel for kernel in map(UserKernel, names)}
        self._feature_names = tuple(features)
        self.kernels = [*map(UserKernel, self.observation.kernels), *features.values()]
        leaves = [(own.name, shapes.of(own.name, partial(_leaves_of, own, shapes))) for own in self.kernels]
        self.parts, columns = with_kernels(self.observation.parts(), leaves)
        for kernel, (_, own_leaves), own_columns in zip(self.kernels, leaves, columns, strict=True):
            kernel.expect(own_leaves, own_columns)
        self._shapes = {**self.observation.shapes, **dict(leaves)}
        # A user's subclass may state a larger size.
        stated = [vars(kind).get("size", 0) for kind in type(self).__mro__ if kind.__module__ != __name__]
        self.size = max([*stated, self.observation.size + sum(map(len, columns))])

    def use_mask(self, name: str | None) -> None:
        self.mask = UserMask(name) if name else None

    def use_control(self, control: Control) -> None:
        if self.observation.needs_default_control and control.name != self.observation.default_control:
            raise KitError(
                f"The {self.name} observation needs the control {self.observation.default_control}, "
                f"not {control.name}. Leave out --control, or use --observation tree."
            )
        self.control, self.action_count = control, len(control.action_names)

    def layout(self) -> Layout:
        observation, control = self.observation, self.control
        return Layout(
            observation=self.name,
            version=observation.version,
            size=self.size,
            actions=self.action_count,
            options={name: getattr(observation, name) for name in observation.option_names},
            features=self._feature_names,
            control=control.name,
            control_version=control.version,
            control_options=control.options(),
            mask=self.mask.kernel.name if self.mask else None,
            shapes=self._shapes,
            parts=self.parts,
            departure_feature=observation.departure_feature,
        )

    def stand_in(self) -> "Builder":
        """With zeros for the values of users' code. It needs the same kernels of the kit's, on any map."""
        is_users = self.observation.needs_stock_env or self.observation.kernels
        builder = Builder(self.control, Blank() if is_users else self.observation)
        builder.size = self.size
        return builder

    def compile_users_kernels(self) -> None:
        """Once it, or its stand-in, has had an episode."""
        for kernel in (*self.kernels, *([self.mask.kernel] if self.mask else [])):
            kernel.compile(self.control.episodes.typed)

    def open(self, episodes: CompiledList[Episode], shares: list[range], max_trains: int) -> None:
        self.control.open(episodes, shares, max_trains)
        self.observation.open(self.control)
        self._slots, self._choices = np.zeros((2, shares[-1].stop * max_trains), np.int64)
        self._masks = np.zeros((len(self._slots), self.action_count), bool)

    def start(self, env_index: int, seed: int, env: RailEnv | None = None) -> None:
        self.control.start(env_index, seed)
        self.observation.start(env_index, env)

    def follow(self, env_index: int, has_changed: bool) -> None:
        """After each step of a stock environment, whose track or timetables may have changed."""
        if has_changed:
            self.control.start(env_index, seed=0)
        self.observation.follow(env_index, has_changed)

    def observe(self, env_indices: range) -> Decisions:
        """The trains of these envs that must choose now."""
        slots, masks = self._ask(env_indices)
        return Decisions(slots, self.describe(slots), masks)

    def _ask(self, env_indices: range) -> tuple[np.ndarray, np.ndarray]:
        first = env_indices.start * self.control.max_trains
        ask = partial(self.control.ask, env_indices, self._slots[first:], self._masks[first:])
        count = ask()
        while self.mask and len(forbidden := self.mask.forbidden_moves(self.control, env_indices)):
            self.control.insist_on(forbidden)
            count = ask()
        slots, masks = self._slots[first:][:count].copy(), self._masks[first:][:count].copy()
        return slots, self.mask.narrowed(self.control, env_indices, slots, masks) if self.mask else masks

    def describe(self, slots: np.ndarray) -> np.ndarray:
        values = np.zeros((len(slots), self.size), self.observation.dtype)
        if len(slots):
            self.observation.describe(slots, values)
            signs: Any = self._signs(slots) if self.kernels else None
            for kernel in self.kernels:
                kernel(self.control.episodes.typed, slots, signs, values)
        return values

    def _signs(self, slots: np.ndarray) -> Any:
        max_trains = self.control.max_trains
        return self.control.signs(range(slots[0] // max_trains, slots[-1] // max_trains + 1))

    def view(self, episode: int = 0) -> View:
        """As the kernels see it."""
        signs = self.control.signs(range(episode, episode + 1))
        return view_of(self.control.episodes, episode, signs[episode:])

    def choose(self, slots: np.ndarray, choices: np.ndarray, masks: np.ndarray) -> None:
        """Take the asked trains' answers."""
        if choices.shape != slots.shape or choices.dtype.kind not in "iu":
            raise KitError(f"The policy must return {len(slots)} whole numbers, one for each decision.")
        if len(choices) and (choices.min() < 0 or choices.max() >= self.action_count):
            wrong = choices[(choices < 0) | (choices >= self.action_count)][0]
            raise KitError(
                f"The policy chose action {wrong}, but the control {self.control.name} has 0 to "
                f"{self.action_count - 1} ({', '.join(self.control.action_names)}). Return one of those."
            )
        if self.mask:  # The control knows only its own mask.
            choices = np.where(masks[np.arange(len(slots)), choices], choices, masks.argmax(axis=1))
        self._choices.fill(-1)
        self._choices[slots] = choices

    def command(self, env_indices: range) -> None:
        """Set every train's Flatland action: from its answer, or else by driving on."""
        self.control.command(env_indices, self._choices)

    # The interface of flatland-rl's ObservationBuilder, for use in a loop of one's own.

    def set_env(self, env: RailEnv) -> None:
        self.env = env

    def reset(self, env: RailEnv | None = None) -> None:
        # The map is read at the first observation, because flatland-rl 4.2 calls this before it is whole.
        self.env = self.env if env is None else env
        self._mirror = None

    def get_many(self, handles: list[int] | None = None) -> dict[int, np.ndarray]:
        """Also sets `deciding`, the handles that have a choice now, and `masks`, a row for each handle."""
        with builder_kept(self.env):
            self._follow_env()
            (slots, masks), trains = self._ask(range(1)), len(self._slots)
            values = self.describe(np.arange(trains))
        self.deciding: list[int] = slots.tolist()
        self.masks = np.tile(self.control.unasked_mask, (trains, 1))
        self.masks[self.deciding] = masks
        return {handle: values[handle].copy() for handle in handles or ()}

    def get(self, handle: int = 0) -> np.ndarray:
        return self.get_many([handle])[handle]

    def get_observation_space(self, handle: int = 0) -> Any:
        """For flatland-rl's PettingZoo and Ray wrappers, which bring gymnasium."""
        from gymnasium.spaces import Box

        return Box(-np.inf, np.inf, (self.size,), np.float32)

    def env_actions(self, choices: dict[int, int]) -> dict[int, int]:
        """Flatland actions for all trains, from the choices of those in `deciding`."""
        handles = np.array(list(choices), np.int64)
        answers = np.array([operator.index(choice) for choice in choices.values()], np.int64)
        self.choose(handles, answers, self.masks[handles])
        self.command(range(1))
        return actions_of(self.control.episodes.items[0])

    def _follow_env(self) -> None:
        if self._mirror is not None and self._mirror.follows(self.env):
            if has_changed := self._mirror.update():
                self.control.episodes.put(0, self._mirror.episode)
            self.follow(0, has_changed)
            return
        self._mirror = Mirror(self.env)
        episodes: CompiledList[Episode] = CompiledList()
        episodes.put(0, self._mirror.episode)
        self.open(episodes, [range(1)], max_trains=len(self.env.agents))
        self.start(0, seed=0, env=self.env)


def _leaves_of(kernel: UserKernel, shapes: Shapes) -> Leaves:
    return kernel.leaves(shapes.view)


@contextmanager
def builder_kept(env: RailEnv) -> Iterator[None]:
    """For an environment that somebody else steps. In here, a user's builder may stand in for its own."""
    own = env.obs_builder
    try:
        yield
    finally:
        env.obs_builder = own


class RouteObservation(Builder):
    """`route` under `signals`. Weights fit only the version that they were trained on.

    It is a flatland-rl `ObservationBuilder`, and describes branches only for the trains in `deciding`.

    Attributes:
        version: A subclass may state another.
        size: Values in an observation.
        action_count: Answers that a train has.
        deciding: After each step, the handles of the trains that have a choice.
        masks: Their legal actions, by handle.
        parts: The observation's named parts.
        features: A subclass may list kernels here, whose values are added.
    """

    version = Route.version
    size, action_count = Route.size, len(Signals.action_names)

    def __init__(self, version: int | None = None) -> None:
        self.use_version(version or self.version)

    def use_version(self, version: int) -> None:
        versions = {1: (FirstSignals, FirstRoute), 2: (Signals, Route)}
        if version not in versions:
            raise KitError(f"There is no version {version} of route. Choose 1 or 2.")
        self.version, (control, observation) = version, versions[version]
        super().__init__(control(), observation())


class TreeObservation(Builder):
    """flatland-rl's own tree, which is version 1 of `tree`, under `five-actions`.

    It has the members of `RouteObservation`, except `version`.
    """

    action_count = len(FiveActions.action_names)

    def __init__(self, max_depth: int = 2) -> None:
        super().__init__(FiveActions(), StockTree(max_depth))
        self.max_depth = max_depth
