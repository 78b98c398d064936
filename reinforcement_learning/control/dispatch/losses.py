"""What the trains that an offer would displace stand to lose, as far as that shows without a search."""

from reinforcement_learning.control.dispatch.memory import DELAYS
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.planning.costs import arrival_cost, cancelled_cost
from reinforcement_learning.planning.plan import NO_STOP, Plan
from reinforcement_learning.planning.reservations import row_of
from reinforcement_learning.railway.episode import Episode, Record


@inline_jit
def delay_cost(episode: Episode, plan: Plan, handle: int, steps: int) -> float:
    train, journey = episode.trains[handle], plan.journeys[handle]
    arrival = plan.visits[handle, journey.length - 1].enter
    cost = arrival_cost(episode, plan, train, arrival + steps) - arrival_cost(episode, plan, train, arrival)
    cost += episode.reward_parameters[0].stop_late * _late_steps_at_stops(episode, plan, handle, steps)
    return max(min(cost, cancelled_cost(episode, plan, train) - journey.cost), 0.0)


@inline_jit
def _late_steps_at_stops(episode: Episode, plan: Plan, handle: int, steps: int) -> int:
    late = 0
    if episode.trains[handle].end_stop > episode.trains[handle].first_stop:
        for visit in plan.visits[handle, : plan.journeys[handle].length]:
            if visit.stop != NO_STOP:
                late += min(max(visit.enter + steps - episode.stops[visit.stop].latest_arrival, 0), steps)
    return late


@inline_jit
def describe_displaced(episode: Episode, plan: Plan, offer: Record) -> None:
    """While the offered path is reserved."""
    clock = episode.clock[0]
    offer.cancel_cost = offer.excess = offer.pace = offer.steps = offer.notice = 0
    offer.wait = offer.wait_cost = offer.traffic = 0
    for index in range(len(DELAYS)):
        offer.delay_costs[index] = 0
    for other in offer.displaced[: offer.count]:
        train, journey, visits = episode.trains[other], plan.journeys[other], plan.visits[other]
        for index in range(len(DELAYS)):
            offer.delay_costs[index] += delay_cost(episode, plan, other, DELAYS[index])
        offer.cancel_cost += cancelled_cost(episode, plan, train) - journey.cost
        offer.excess += journey.cost - journey.lower_bound
        offer.pace += clock.cell_length / train.max_speed
        offer.steps += visits[journey.length - 1].enter - visits[0].enter
        offer.notice += visits[0].enter - clock.step
        wait, traffic = _wait_and_traffic(episode, plan, other, offer.train)
        offer.wait, offer.traffic = offer.wait + wait, offer.traffic + traffic
        offer.wait_cost += delay_cost(episode, plan, other, wait)


@inline_jit
def _wait_and_traffic(episode: Episode, plan: Plan, handle: int, claimant: int) -> tuple[int, int]:
    """The steps that put it behind the claimant everywhere, and the most trains soon after it in a cell."""
    wait = traffic = 0
    for visit in plan.visits[handle, : plan.journeys[handle].length]:
        resource, following = episode.nodes[visit.node].resource, 0
        for booking in plan.bookings[row_of(plan, resource)]:
            following += visit.enter < booking.end < visit.enter + DELAYS[-1]
            if booking.train == claimant:
                wait = max(wait, booking.end - visit.enter)
        traffic = max(traffic, following)
    return wait, traffic
