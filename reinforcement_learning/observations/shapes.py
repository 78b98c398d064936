"""The shapes of what users' code returns. It states none, so it is tried once."""

from collections.abc import Callable
from functools import cached_property

from flatland.envs.rail_env import RailEnv

from reinforcement_learning.common.user_code import unpinned
from reinforcement_learning.formats.layout import Leaves
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.railway.signs import blank_signs
from reinforcement_learning.railway.view import View, view_of
from reinforcement_learning.scenarios.sources import Case
from reinforcement_learning.scenarios.suites import TRIAL


class Shapes:
    """By the code's name. It is tried on `example`, an episode that the user has asked for.

    Without one, the `stored` shapes hold, as the code may fit no other map. A small map is the last resort.
    """

    def __init__(self, example: Case | None = None, stored: dict[str, Leaves] | None = None) -> None:
        self._case = example or TRIAL
        self._known = {} if example else dict(stored or {})

    def of(self, name: str, measure: Callable[[], Leaves]) -> Leaves:
        if name not in self._known:
            self._known[name] = self._known.get(unpinned(name)) or measure()
        return self._known[name]

    def env(self) -> RailEnv:
        source, key = self._case
        return source.open_env(key, "default")

    @cached_property
    def view(self) -> View:
        source, key = self._case
        episodes: CompiledList[Episode] = CompiledList()
        episodes.put(0, episode := source.draw_episode(key, "default"))
        return view_of(episodes, 0, blank_signs(1, len(episode.trains)))
