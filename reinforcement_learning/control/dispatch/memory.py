"""What the control knows about an episode besides its plan. Observations may read all of it."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.kernels.references import by_reference
from reinforcement_learning.planning.plan import JOURNEY, VISIT, Plan, copy_journey
from reinforcement_learning.railway.episode import record_type

# To book, a train answers with a shift of its place in the queue, as a share of the step limit, and with
# the weight that it gives to the demand of others.
SHIFTS = {"in_turn": 0.0, "first": -0.5, "early": -0.2, "late": 0.2, "last": 0.5}
DEMAND_WEIGHTS = {"": 0.0, "_considerate": 12.0, "_yielding": 30.0}
BOOKING_ANSWERS = np.array(
    [(shift, weight) for weight in DEMAND_WEIGHTS.values() for shift in SHIFTS.values()]
)
ANSWER_NAMES = (*(shift + weight for weight in DEMAND_WEIGHTS for shift in SHIFTS), "keep", "claim")
KEEP, CLAIM = ANSWER_NAMES.index("keep"), ANSWER_NAMES.index("claim")

# What a train is asked, and the answers that are legal then. Demand needs others who have yet to book.
UNASKED, TO_BOOK, TO_BOOK_AGAIN, TO_CLAIM = range(4)
LEGAL = np.zeros((4, len(ANSWER_NAMES)), bool)
LEGAL[UNASKED, 0] = LEGAL[TO_CLAIM, KEEP:] = True
LEGAL[TO_BOOK, :KEEP] = LEGAL[TO_BOOK_AGAIN, : len(SHIFTS)] = True

MOST_OFFERS = 12  # In one step. With more, they would often want the same track.
MOST_DISPLACED = 4
OWN = MOST_OFFERS  # The place of a spare journey that is no offer.
DELAYS = (15, 40, 100)

REQUEST = record_type(
    question="i1",
    times_booked="i4",
    booked_at="i4",  # The step in which it last did.
    settled_cost="f8",  # Of its journey after that answer, or less if it has been less since.
    displaced="?",  # It has lost its path to a claim, and books again in the next step.
    claimant="i4",  # Whose claim that was.
    offer="i4",  # Its place among this step's offers.
    next_offer_at="i4",
    refusals="i4",  # Offers in a row that it has not had, or not claimed.
    in_demand="?",  # Its wishes are in the plan's demand.
    # Its shortest path by way of its stops, from where it is.
    start="i4",  # The first step in which it could set off.
    steps="i4",
    # What it would meet on that path. Demand is in trains, summed over cells, and without its own.
    opposing="f4",
    opposing_at_once="f4",  # If it used none of its slack.
    opposing_at_last="f4",  # If it used all.
    opposing_peak="f4",
    following="f4",
    faster="f4",
    slower="f4",
    booked="f4",  # The share of its cells that are taken when it could first get there.
)
# A cheaper path, which a train can have if some trains that have not departed give up theirs.
OFFER = record_type(
    train="i4",
    gain="f8",
    count="i4",
    displaced=f"{MOST_DISPLACED}i4",
    # Sums over those.
    delay_costs=f"{len(DELAYS)}f4",  # Of arriving later by each of DELAYS.
    wait="f4",  # Steps until the offered path has passed.
    wait_cost="f4",
    traffic="f4",
    cancel_cost="f4",
    excess="f4",  # What others cost them already.
    pace="f4",
    steps="f4",  # From their departure to their arrival.
    notice="f4",  # Steps until they depart.
)
ROUND = record_type(
    step="i4",  # In which the trains were last followed, or -1 before the first.
    asked="i4",
    offers="i4",
    booking="i4",  # How many are asked to book.
    # Means over those.
    opposing="f4",
    steps="f4",
)


@by_reference
class DispatchMemory(NamedTuple):
    round: np.ndarray  # one record
    requests: np.ndarray
    actions: np.ndarray
    path: np.ndarray
    offers: np.ndarray
    weights: np.ndarray  # By train.
    # The journey of each offer. The last place holds a train's own, while it looks for a better one.
    spare_journeys: np.ndarray
    spare_visits: np.ndarray


def new_memory(plan: Plan) -> DispatchMemory:
    trains, longest = plan.visits.shape
    return DispatchMemory(
        round=np.array([(-1, 0, 0, 0, 0, 0)], ROUND),
        requests=np.zeros(trains, REQUEST),
        actions=np.zeros(trains, np.int64),
        path=np.empty(longest, np.int32),
        offers=np.zeros(MOST_OFFERS, OFFER),
        weights=np.zeros(trains),
        spare_journeys=np.zeros(MOST_OFFERS + 1, JOURNEY),
        spare_visits=np.zeros((MOST_OFFERS + 1, longest), VISIT),
    )


@inline_jit
def set_aside(plan: Plan, memory: DispatchMemory, handle: int, place: int) -> None:
    copy_journey(plan.journeys, plan.visits, handle, memory.spare_journeys, memory.spare_visits, place)


@inline_jit
def take_up(plan: Plan, memory: DispatchMemory, handle: int, place: int) -> None:
    """Make that journey the train's. Nothing is reserved."""
    copy_journey(memory.spare_journeys, memory.spare_visits, place, plan.journeys, plan.visits, handle)
