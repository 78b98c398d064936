"""Two features and a reward term of your own, which stay compiled.

flatland-kit train --load-policy ppo --features my_kernels:rivals,my_kernels:free_track \\
    --reward-terms my_kernels:standing_costs
"""

from typing import Any

from reinforcement_learning import kernel

SIGHT = 20


@kernel
def rivals(view: Any, handle: int) -> float:
    """How many other trains on the map are bound for the same station, scaled to lie below 1."""
    goal, count = view.trains[handle].goal, 0
    for other in range(len(view.trains)):
        count += other != handle and view.trains[other].on_map and view.trains[other].goal == goal
    return count / (count + 3)


@kernel
def free_track(view: Any, handle: int) -> float:
    """How far the shortest path is free of trains."""
    train = view.trains[handle]
    node = train.node
    for cells in range(min(train.distance, SIGHT)):
        for after in view.exits[node]:
            if after >= 0 and view.distances[train.goal, after] == train.distance - cells - 1:
                node = after
        if view.occupants[view.cells[node]] >= 0:
            return cells / SIGHT
    return 1.0


@kernel
def standing_costs(view: Any, handle: int) -> float:
    """A train that stands on the map, and has not broken down, is in everybody's way."""
    train = view.trains[handle]
    return -1.0 / view.step_limit if train.on_map and train.speed == 0 and train.malfunction == 0 else 0.0
