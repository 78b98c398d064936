"""Kernels with usual slips."""

import numba
import numpy as np

from reinforcement_learning import kernel

NAMES = ["left", "right"]


@kernel
def fancy(view, handle):
    return view.rows[view.exits[view.trains[handle].node]]


@kernel
def fancy_pair(view, handle):
    return view.distances[0, view.exits[view.trains[handle].node]]


@kernel
def fancy_far(view, handle):
    return view.rows[np.array([0, 10**6])]


@numba.njit
def _row(view, node):
    return view.rows[node]


@kernel
def via_njit(view, handle):
    return _row(view, -1)


@kernel
def via_njit_far(view, handle):
    return _row(view, len(view.rows) + 1000)


@kernel
def towards_neg(view, handle):
    return view.towards(-1, view.trains[handle].node)


@kernel
def column_slice(view, handle):
    return view.distances[:, view.after(view.trains[handle].node, 0)].min()


@kernel
def row_slice(view, handle):
    return view.exits[view.after(view.trains[handle].node, 0), :]


@kernel
def split(view, handle):
    length = 1 + handle % 3
    return np.ones(length), np.zeros(4 - length)


@kernel
def split_around(view, handle):
    return np.ones(2 - handle % 2), 1.0, (np.zeros(1 + handle % 2), True)


@kernel
def text(view, handle):
    return "1.5"


@kernel
def forgets(view, handle):
    view.step + 1


@kernel
def asserts(view, handle):
    assert view.step < 5, "too late"
    return 1.0


@kernel
def divides(view, handle):
    return 1 / view.trains[handle].speed


@kernel
def nothing(view, handle):
    return ()


@kernel
def huge(view, handle):
    return np.zeros(20_000_000)


@kernel
def misspelt(view, handle):
    return view.trains[handle].sped


@kernel
def undefined(view, handle):
    return SIGHT  # noqa: F821


@kernel
def reads_a_list(view, handle):
    return len(NAMES)


@kernel
def as_tuple(view, handle, action):
    return (action != 4,)


@kernel
def as_array(view, handle, action):
    return np.zeros(1)


@kernel
def nan(view, handle, action):
    return np.nan


@kernel
def endless(view, handle):
    me = view.trains[handle]
    node = me.node
    while view.step > 20 and view.distances[me.goal, node] >= 0:
        node = view.exits[node, 0]
    return node
