"""What a control tells users' kernels about each train, beyond the state of the episode."""

import numpy as np

from reinforcement_learning.railway.episode import NOWHERE, record_type

# Along a branch's route, from the other trains' routes. `CLASH` and `MEETING` count cells, or are negative.
CONGESTION, CLASH, CLASH_TRAINS, CLASH_LEAD, MEETING, OPPOSED, SHUT_IN = range(7)

SIGN = record_type(
    next_stop="i4",  # As the control has it, or -1 if it follows no stops.
    stop_here="i4",
    # The rest is for a train that is asked.
    branches="2i4",  # The nodes that the answers best and other lead to, if there are such answers.
    actions="2i1",  # Flatland's, along the best branch and the other. 0 for none.
    outlooks="(2,7)f4",
)


def blank_signs(*shape: int) -> np.ndarray:
    signs = np.zeros(shape, SIGN)
    signs["next_stop"] = signs["stop_here"] = signs["branches"] = NOWHERE
    return signs
