"""Which of a policy's named inputs matter: the score that it loses when one is shuffled."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.common.code_copies import KERNEL
from reinforcement_learning.common.kept_code import SOURCES
from reinforcement_learning.common.user_code import short_name
from reinforcement_learning.errors import KitError
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.abilities import preferences_of
from reinforcement_learning.policies.player import Player

MOST_KEPT, MOST_TRIED = 50_000, 1000  # Rows: to draw from, and to try each input on.


def named_inputs(builder: Builder) -> dict[str, list[int]]:
    """The columns of each. Values of one name go together, as do all of a set."""
    expressions, inputs = dict(_expressions_of(builder)), {}  # type: ignore[var-annotated]
    for title, part in builder.parts.items():
        columns = range(part.columns.start, part.columns.stop)
        for name, column in zip(
            part.features if title == "own" else [title] * len(columns), columns, strict=True
        ):
            inputs.setdefault(expressions.get(name, name), []).append(column)
    return inputs


def _expressions_of(builder: Builder) -> Iterator[tuple[str, str]]:
    """A plain tuple's values have no names, so they are called as the kernel's last line writes them."""
    for name in builder.layout().code_names():
        tree = ast.parse(SOURCES.get(name, {}).get(KERNEL, ""))
        for function in [node for node in tree.body if isinstance(node, ast.FunctionDef)][-1:]:
            assigned = {
                ast.unparse(own.targets[0]): own.value for own in function.body if isinstance(own, ast.Assign)
            }
            yield from _items_of(getattr(function.body[-1], "value", None), short_name(name), assigned)


def _items_of(node: ast.expr | None, name: str, assigned: dict[str, ast.expr]) -> Iterator[tuple[str, str]]:
    inner = assigned.get(node.id, node) if isinstance(node, ast.Name) else node
    if isinstance(inner, ast.Tuple):
        for index, item in enumerate(inner.elts):
            yield from _items_of(item, f"{name}_{index}", assigned)
    elif node is not None and re.search(r"_\d+$", name):
        yield name, ast.unparse(node)


class Shuffler:
    """It keeps the decisions of an undisturbed play. A shuffled input then takes its values from those."""

    def __init__(self, player: Player) -> None:
        self._player, self._random = player, np.random.default_rng(0)
        self._seen: list[Decisions] = []
        player.alter = self._keep

    def _keep(self, decisions: Decisions) -> Decisions:
        self._seen.append(Decisions(decisions.slot, decisions.observation.copy(), decisions.mask))
        return decisions

    def ranked(self, inputs: dict[str, list[int]]) -> dict[str, float]:
        """After that play: the inputs that vary, by the share of choices that shuffling each would change."""
        self._player.alter = lambda decisions: decisions
        if not (inputs and self._seen):
            return {}
        _, observations, masks = (np.concatenate(own) for own in list(zip(*self._seen, strict=True))[:3])
        rows = self._random.permutation(len(observations))
        self._pool, tried = observations[rows[:MOST_KEPT]], rows[:MOST_TRIED]
        sample = Decisions(np.arange(len(tried)), observations[tried], masks[tried])
        sample.episode, sample.handle, sample.step = np.zeros_like(tried), sample.slot, np.zeros_like(tried)
        changes = {
            name: np.nan for name, columns in inputs.items() if np.ptp(self._pool[:, columns], axis=0).any()
        }
        with suppress(
            AttributeError, IndexError, KitError
        ):  # A user's policy may need the episodes themselves.
            usual = self._choices(sample)
            for name in changes:
                changes[name] = (
                    np.abs(self._choices(self._shuffled(sample, inputs[name])) - usual).sum() / 2 / len(tried)
                )
        return dict(sorted(changes.items(), key=lambda item: -np.nan_to_num(item[1])))

    def _choices(self, decisions: Decisions) -> np.ndarray:
        """As [row, action], with probabilities where the policy has them."""
        policy = self._player.policy
        policy.release_slots(slice(0, len(decisions.slot)))
        policy.reseed(0)
        actions, preferences = policy.act_batch(decisions), preferences_of(policy)
        has_odds = preferences and preferences.kind == "probability"
        return (
            preferences.values.copy()
            if preferences and has_odds
            else np.eye(decisions.mask.shape[1])[actions]
        )

    def shuffle(self, columns: list[int]) -> None:
        """In the player's next play."""
        self._player.alter = lambda decisions: self._shuffled(decisions, columns)

    def _shuffled(self, decisions: Decisions, columns: list[int]) -> Decisions:
        observation, rows = (
            decisions.observation.copy(),
            self._random.integers(len(self._pool), size=len(decisions.slot)),
        )
        observation[:, columns] = self._pool[rows][:, columns]
        return decisions._replace(observation=observation)
