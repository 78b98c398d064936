"""An observation, a mask and a reward term for trains that have stops on their way.

flatland-kit train --suite ecml2026-dense --ecml-folder FOLDER --tests 0-1 --observation with_stops:observe \\
    --mask with_stops:halts --reward-terms with_stops:astray
"""

from typing import Any

from reinforcement_learning import kernel

LEFT, FORWARD, RIGHT, STOP = 1, 2, 3, 4


@kernel
def observe(view: Any, handle: int) -> tuple:
    me = view.trains[handle]
    to_stop = min(view.distances[me.next_goal, me.node], 2000) / me.max_speed
    slack = (me.stop_latest_arrival - view.step - to_stop) / 100
    load = view.trains.on_map.mean()
    own = me.on_map, me.speed, me.max_speed, me.at_stop, me.stops_left, to_stop / 100, max(slack, -3), load
    return own, view.ahead(handle, LEFT, 50), view.ahead(handle, FORWARD, 50), view.ahead(handle, RIGHT, 50)


@kernel
def halts(view: Any, handle: int, action: int) -> bool:
    """A train keeps to the way to its next stop, halts there, and stays until it may leave."""
    me = view.trains[handle]
    must_stand = me.at_stop and (me.speed > 0 or view.step + 1 < me.stop_earliest_departure)
    # Waiting for ever would jam, so a train that is late and has had to halt may give its stop up.
    may_stray = me.stops_left == 0 or (me.speed == 0 and view.step >= me.stop_latest_arrival)
    strays = view.ahead(handle, action, 0).detour > 0.75  # 30 cells.
    return action == STOP or not (must_stand or (strays and not may_stray))


@kernel
def astray(view: Any, handle: int) -> float:
    """The stops that it has missed. Flatland's own penalty is small beside the bonus for arriving."""
    me = view.trains[handle]
    return -1.0 * me.stops_left * me.arrived
