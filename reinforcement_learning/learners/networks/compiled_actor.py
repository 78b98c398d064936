"""The default actor as a kernel, for collecting and playing.

A step has only a few hundred decisions, and on so few torch spends most of its time outside the arithmetic.
"""

from typing import Any

import numpy as np
from torch import Tensor, nn

from reinforcement_learning.kernels.compiler import allocating_jit, inline_jit
from reinforcement_learning.learners.networks.actor_critic import ActorCritic

ROWS_AT_ONCE = 32  # What the vectorised loop takes. It would do a remainder one by one.


class CompiledActor:
    """It reads the network's own tensors, and so follows every change that is made in place."""

    def __init__(self, network: Any) -> None:
        self._normaliser = network.observations
        self._weights = [layer.weight for layer in network.actor[::2]]
        self._biases = [layer.bias for layer in network.actor[::2]]

    @staticmethod
    def fits(network: nn.Module) -> bool:
        return (
            isinstance(network, ActorCritic)
            and network.encoder.body is None
            and network.recurrent is None
            and network.observations.mean.is_cpu
        )

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        mean, variance = _arrays([self._normaliser.mean, self._normaliser.variance])
        least = self._normaliser.LEAST_VARIANCE
        return _logits(observation, mean, variance, least, _arrays(self._weights), _arrays(self._biases))


def _arrays(tensors: list[Tensor]) -> tuple[np.ndarray, ...]:
    """Never keep them: torch frees their memory when it shares a tensor with another process."""
    return tuple(tensor.numpy(force=True) for tensor in tensors)


@allocating_jit
def _logits(
    observation: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    least_variance: float,
    weights: tuple[np.ndarray, ...],
    biases: tuple[np.ndarray, ...],
) -> np.ndarray:
    """Values are kept as [unit, row], so that the innermost loops are long and can be vectorised."""
    rows = -(-len(observation) // ROWS_AT_ONCE) * ROWS_AT_ONCE
    values = np.zeros((weights[0].shape[1], rows), np.float32)
    for unit in range(len(values)):
        scale = np.float32(max(variance[unit], least_variance) ** -0.5)
        for row in range(len(observation)):
            values[unit, row] = (observation[row, unit] - mean[unit]) * scale
    for layer in range(len(weights)):
        inputs, values = values, np.empty((len(biases[layer]), rows), np.float32)
        least = np.float32(0 if layer + 1 < len(weights) else -np.inf)
        for unit in range(len(values)):
            _activate(inputs, weights[layer][unit], biases[layer][unit], least, values[unit])
    logits = np.empty((len(observation), len(values)), np.float32)
    for row in range(len(observation)):
        for unit in range(len(values)):
            logits[row, unit] = values[unit, row]
    return logits


@inline_jit
def _activate(inputs: np.ndarray, weights: np.ndarray, bias: Any, least: Any, sums: np.ndarray) -> None:
    sums[:] = bias
    for unit in range(0, len(weights) - 3, 4):  # Four at a time, so that the sums are written less often.
        a, b, c, d = weights[unit], weights[unit + 1], weights[unit + 2], weights[unit + 3]
        four = inputs[unit:]
        for row in range(len(sums)):
            sums[row] += (a * four[0, row] + b * four[1, row]) + (c * four[2, row] + d * four[3, row])
    for unit in range(len(weights) // 4 * 4, len(weights)):
        weight = weights[unit]
        for row in range(len(sums)):
            sums[row] += weight * inputs[unit, row]
    for row in range(len(sums)):
        sums[row] = max(sums[row], least)
