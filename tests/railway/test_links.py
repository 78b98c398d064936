import numba
import numpy as np
import pytest

from reinforcement_learning.kernels.links import call, link


@numba.njit
def total(values, factor):
    return values.sum() * factor


@numba.njit
def largest(values, factor):
    if not len(values):
        raise ValueError("empty")
    return values.max() * factor


@numba.njit
def call_each(kernels, values):
    return [call(kernel, values, 2) for kernel in kernels]


def test_one_compiled_caller_serves_any_kernels_and_passes_their_errors_on():
    values = np.array([1.0, 5.0])
    assert call_each(link([total, largest], values, 0), values) == [12, 10]
    assert call_each(link([largest], values, 0), values) == [10]
    assert len(call_each.signatures) == 1
    with pytest.raises(ValueError, match="empty"):
        call_each(link([total, largest], values, 0), values[:0])


def test_arguments_of_another_type_do_not_compile():
    with pytest.raises(numba.TypingError):
        call_each(link([total], np.ones(2), 0), np.ones(2, np.int8))
