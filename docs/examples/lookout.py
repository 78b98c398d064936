"""A whole observation and a mask of your own, which stay compiled.

flatland-kit train --observation lookout:observe
flatland-kit train --observation lookout:observe --mask lookout:allowed
"""

from typing import Any

import numpy as np

from reinforcement_learning import kernel

LEFT, FORWARD, RIGHT, STOP = 1, 2, 3, 4
NO_WAY = 2**28
SIGHT = 25


@kernel
def observe(view: Any, handle: int) -> tuple:
    """Three values for each of left, forward and right, and four for the train."""
    train = view.trains[handle]
    to_go = view.distances[train.goal]
    branches = np.zeros((3, 3))
    for action in (LEFT, FORWARD, RIGHT):
        node = view.after(train.node, action)
        if node >= 0:
            nearer = to_go[node] < to_go[train.node]
            branches[action - LEFT] = (
                1.0 * (to_go[node] < NO_WAY),
                1.0 * nearer,
                traffic(view, train.goal, node),
            )
    limit, on_map = view.step_limit, view.trains["on_map"].sum()
    slack = (train.latest_arrival - view.step - min(to_go[train.node], limit) / train.max_speed) / limit
    return branches.ravel(), train.on_map, train.max_speed, max(slack, -1), on_map / (on_map + 15)


@kernel
def traffic(view: Any, goal: int, node: int) -> float:
    """How near the first train on the shortest path is. Negative if it does not head our way."""
    for cells in range(SIGHT):
        other = view.occupants[view.cells[node]]
        if other >= 0:
            return (1 - cells / SIGHT) * (0.3 if view.trains[other].node == node else -1)
        node = view.towards(goal, node)
        if node < 0:
            break
    return 0.0


@kernel
def allowed(view: Any, handle: int, action: int) -> bool:
    """No turn that adds over 30 cells to the way."""
    train = view.trains[handle]
    if action == STOP or not train.on_map:
        return True
    return view.distances[train.goal, view.after(train.node, action)] <= train.distance + 30
