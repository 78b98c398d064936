"""The default actor as a kernel, for collecting and playing.

A step has only a few hundred decisions, and on so few torch spends most of its time outside the arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np
from torch import nn

from reinforcement_learning.kernels.compiler import inline_jit, jit, summing_jit
from reinforcement_learning.kernels.references import by_reference
from reinforcement_learning.learners.networks.actor_critic import ActorCritic


@by_reference
class Layers(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray
    first: np.ndarray  # [output, input]
    first_bias: np.ndarray
    second: np.ndarray
    second_bias: np.ndarray
    last: np.ndarray
    last_bias: np.ndarray

    def new_units(self) -> np.ndarray:
        """Working space for `logits_of`: the inputs of each layer."""
        return np.empty((3, max(self.first.shape)), np.float32)


class CompiledActor:
    """It reads the network's own tensors, and so follows every change that is made in place."""

    def __init__(self, network: Any) -> None:
        self._normaliser = network.observations
        self._parameters = list(network.actor.parameters())

    @staticmethod
    def fits(network: nn.Module) -> bool:
        return (
            isinstance(network, ActorCritic)
            and network.encoder.body is None
            and network.recurrent is None
            and network.observations.mean.is_cpu
        )

    def layers(self) -> Layers:
        """Never keep them: torch frees their memory when it shares a tensor with another process."""
        tensors = self._normaliser.mean, self._normaliser.variance, *self._parameters
        mean, variance, *parameters = (tensor.numpy(force=True) for tensor in tensors)
        return Layers(mean, np.maximum(variance, self._normaliser.LEAST_VARIANCE) ** -0.5, *parameters)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        layers = self.layers()
        logits = np.empty((len(observation), len(layers.last)), np.float32)
        _fill_logits(layers, observation, layers.new_units(), logits)
        return logits


@jit
def _fill_logits(layers: Layers, observations: np.ndarray, units: np.ndarray, logits: np.ndarray) -> None:
    for row in range(len(logits)):
        logits_of(layers, observations[row], units, logits[row])


@inline_jit
def logits_of(layers: Layers, observation: np.ndarray, units: np.ndarray, logits: np.ndarray) -> None:
    for index in range(len(layers.mean)):
        units[0, index] = (observation[index] - layers.mean[index]) * layers.scale[index]
    _linear(units[0], layers.first, layers.first_bias, np.float32(0), units[1])
    _linear(units[1], layers.second, layers.second_bias, np.float32(0), units[2])
    _linear(units[2], layers.last, layers.last_bias, np.float32(-np.inf), logits)


@summing_jit
def _linear(inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, least: Any, sums: np.ndarray) -> None:
    """Four outputs at a time, so that the inputs are read less often. The last may be done several times."""
    last = len(bias) - 1
    for first in range(0, len(bias), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a, b, c, d = bias[first], bias[second], bias[third], bias[fourth]
        for index in range(weights.shape[1]):
            a += weights[first, index] * inputs[index]
            b += weights[second, index] * inputs[index]
            c += weights[third, index] * inputs[index]
            d += weights[fourth, index] * inputs[index]
        sums[first], sums[second] = max(a, least), max(b, least)
        sums[third], sums[fourth] = max(c, least), max(d, least)
