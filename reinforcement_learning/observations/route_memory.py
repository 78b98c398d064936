"""What the route builder remembers about an episode."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.railway.episode import NEVER, NOWHERE, Episode, record_type

BEST, OTHER, HOLD = range(3)
JAM_STEPS = 60  # A train that has stood for longer is taken to be in a jam.
SIGHT = 70  # How many cells of a path are looked at.
BUCKETS = 1024  # Of the route search. No section costs more.

DRIVER = record_type(
    node="i4",  # Where the train was when last seen.
    since="i4",  # The step since which it has been there, or ready to depart.
    next_stop="i4",  # The stop that it is heading for, or its `end_stop`.
    stop_here="i4",  # The stop at whose platform it stands, or -1.
    goal="i4",  # That of the next stop, or else the target.
    remaining="i4",  # Cells to that goal.
    hold_until="i4",
    priority="f4",  # Random, so that two trains in mirrored situations can act differently.
    at_signal="?",  # It goes no further without a decision.
    asked="?",
    waved_on="?",  # It takes the best branch without being asked.
    branches="2i4",  # The nodes that BEST and OTHER lead to.
    legal="3i1",
    booking="i4",  # The node that it was granted in this step.
)

# The trains on the map whose paths lead over a node, and how many steps after the survey the first and
# last get there. Valid only if `step` is that of the latest survey.
TRAFFIC = record_type(step="i4", trains="i2", soonest="i2", latest="i2")

SUMMARY = record_type(
    random="i8",
    counted="i4",
    surveyed="i4",
    priced="i4",
    on_map="i4",
    jammed="i4",
    searches="i4",
)


SECTION_MARKS = record_type(oncoming="i4", searched="i4", next_in_bucket="i4")


class RouteMemory(NamedTuple):
    summary: np.ndarray  # one record
    drivers: np.ndarray
    section_costs: np.ndarray
    costs_to_go: np.ndarray  # [goal, section], from the section's first node
    routed: np.ndarray  # By goal: the step at which its `costs_to_go` were worked out.
    traffic: np.ndarray
    sections: np.ndarray
    booked: np.ndarray  # By resource: the node at which a train will enter it in this step.
    # Working space. All episodes share it, which keeps it in the processor's cache.
    buckets: np.ndarray  # The first section in each. A search leaves them empty.
    escape_stack: np.ndarray
    scratch: np.ndarray


KEPT_FIELDS = ("summary", "drivers", "section_costs", "costs_to_go", "routed", "traffic")


def new_workspace() -> dict[str, np.ndarray]:
    return {
        "buckets": np.full(BUCKETS, NOWHERE, np.int32),
        "escape_stack": np.empty((3 * SIGHT, 2), np.int32),
        "scratch": np.empty(4 * SIGHT, np.int32),
    }


def new_route_memory(episode: Episode, seed: int, workspace: dict[str, np.ndarray]) -> RouteMemory:
    goals, sections = len(episode.distances), len(episode.sections)
    return RouteMemory(
        summary=np.array([(seed, -NEVER, -NEVER, -NEVER, 0, 0, 0)], SUMMARY),
        drivers=np.zeros(len(episode.trains), DRIVER),
        section_costs=np.zeros(sections, np.int32),
        costs_to_go=np.zeros((goals, sections), np.int32),
        routed=np.full(goals, -NEVER, np.int32),
        traffic=np.zeros(len(episode.nodes), TRAFFIC),
        sections=np.zeros(sections, SECTION_MARKS),
        booked=np.full(len(episode.resources), NOWHERE, np.int32),
        **workspace,
    )
