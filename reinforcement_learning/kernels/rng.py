"""Random numbers for kernels. The state is a record's `random` field, so a checkpoint can hold it."""

from typing import Any

from reinforcement_learning.kernels.compiler import inline_jit

_LOW_32_BITS = 0xFFFFFFFF


@inline_jit
def skip(owner: Any, count: int) -> None:
    owner.random = (owner.random + count * 0x9E3779B9) & _LOW_32_BITS


@inline_jit
def uniform(owner: Any) -> float:
    """A number in [0, 1): a counter, scrambled by a multiply-xorshift hash that cannot overflow."""
    skip(owner, 1)
    bits = owner.random
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & _LOW_32_BITS
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & _LOW_32_BITS
    return (bits ^ (bits >> 15)) / (_LOW_32_BITS + 1)


@inline_jit
def below(owner: Any, bound: int) -> int:
    return int(uniform(owner) * bound)
