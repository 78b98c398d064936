"""Choosing among legal actions."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.compiler import inline_jit, jit


class Preferences(NamedTuple):
    """How a policy rated each action in its latest batch of decisions, for replays and look-ahead."""

    kind: str  # "probability" or "value"
    values: np.ndarray


def uniform_over(mask: np.ndarray) -> np.ndarray:
    return mask / mask.sum(axis=1, keepdims=True)


def masked_softmax(logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    probabilities = np.where(mask, logits, np.float32(-np.inf))
    _softmax_rows(probabilities)
    return probabilities


def sample(probabilities: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One action for each row. A row need not sum to 1."""
    actions = np.empty(len(probabilities), np.int64)
    _pick_rows(np.ascontiguousarray(probabilities, np.float64), random.random(len(actions)), actions)
    return actions


def epsilon_greedy(
    values: np.ndarray, mask: np.ndarray, eps: float, random: np.random.Generator
) -> np.ndarray:
    actions = np.where(mask, values, -np.inf).argmax(axis=1)
    if eps > 0:
        exploring = random.random(len(actions)) < eps
        actions[exploring] = sample(mask[exploring], random)
    return actions


@jit
def _softmax_rows(rows: np.ndarray) -> None:
    for row in rows:
        softmax_in_place(row)


@inline_jit
def softmax_in_place(row: np.ndarray) -> None:
    highest, total = row[0], np.float32(0)
    for logit in row:
        highest = max(highest, logit)
    for action in range(len(row)):
        row[action] = np.exp(row[action] - highest)
        total += row[action]
    for action in range(len(row)):
        row[action] /= total


@jit
def _pick_rows(weights: np.ndarray, draws: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(weights)):
        actions[row] = pick(weights[row], draws[row])


@inline_jit
def pick(weights: np.ndarray, draw: float) -> int:
    """An action, for a draw between 0 and 1."""
    total = running = 0.0
    for weight in weights:
        total += weight
    if not 0 < total < np.inf:
        raise KitError("The actions' probabilities are NaN. Check the network, the observation and the mask.")
    action = 0
    for weight in weights:
        running += weight
        action += running <= draw * total
    return action
