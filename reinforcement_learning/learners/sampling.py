"""Choosing among legal actions, in numpy."""

import numpy as np


def uniform_over(mask: np.ndarray) -> np.ndarray:
    return mask / mask.sum(axis=1, keepdims=True)


def masked_softmax(logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    # Columns are few and rows many, and numpy reduces far faster across long rows.
    columns = np.where(mask, logits, -np.inf).T.copy()
    weights = np.exp(columns - columns.max(axis=0))
    return (weights / weights.sum(axis=0)).T


def sample(probabilities: np.ndarray, random: np.random.Generator) -> np.ndarray:
    running = probabilities.T.cumsum(axis=0, dtype=np.float64)
    return (running <= random.random(len(probabilities)) * running[-1]).sum(axis=0)


def epsilon_greedy(
    values: np.ndarray, mask: np.ndarray, eps: float, random: np.random.Generator
) -> np.ndarray:
    actions = np.where(mask, values, -np.inf).argmax(axis=1)
    if eps > 0:
        exploring = random.random(len(actions)) < eps
        actions[exploring] = sample(mask[exploring], random)
    return actions
