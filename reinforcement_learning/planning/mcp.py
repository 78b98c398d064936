"""Driving a plan by the minimum communication policy (MCP, Ma et al. 2017): every cell keeps its order.

This sees whether the trains keep to their times, and tells them what to do. After a delay, `retiming.py`
works out the new times.
"""

import numpy as np

from reinforcement_learning.kernels.compiler import jit
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.planning.retiming import next_move, ready_for
from reinforcement_learning.planning.timing import steps_to_cover
from reinforcement_learning.railway.episode import DO_NOTHING, DONE, MOVING, NOWHERE, STOP, Episode
from reinforcement_learning.railway.motion import action_towards

ON_TIME, DELAYED, OFF_PLAN = range(3)


@jit
def track_trains(episode: Episode, plan: Plan) -> int:
    """Advance each journey's cursor, and return the worst news. OFF_PLAN means that someone else drove."""
    news, step = ON_TIME, episode.clock[0].step
    for handle in range(len(episode.trains)):
        train, journey, visits = episode.trains[handle], plan.journeys[handle], plan.visits[handle]
        if train.state == DONE:
            journey.length = journey.cursor = 0
            continue
        if train.node != NOWHERE:
            if journey.cursor + 1 < journey.length and visits[journey.cursor + 1].node == train.node:
                journey.cursor += 1
            visit = visits[journey.cursor]
            if journey.length == 0 or visit.node != train.node or visit.enter > step:
                return OFF_PLAN
        index = next_move(episode, plan, handle)
        if index < journey.length and ready_for(episode, plan, handle, index) > visits[index].enter:
            news = DELAYED
    return news


@jit
def choose_actions(episode: Episode, plan: Plan, actions: np.ndarray) -> None:
    """Every train enters each cell in exactly the planned step."""
    clock = episode.clock[0]
    for handle in range(len(episode.trains)):
        train, index = episode.trains[handle], next_move(episode, plan, handle)
        # A stop would put a repaired train on the map.
        actions[handle] = DO_NOTHING if train.node == NOWHERE else STOP
        if index >= plan.journeys[handle].length:
            continue
        visit = plan.visits[handle, index]
        if train.node == NOWHERE:
            start = episode.nodes[train.start]
            if visit.enter == clock.step + 1:
                actions[handle] = action_towards(start, start.exits[0])
            continue
        rolling = steps_to_cover(1, train.progress, train, clock)
        if visit.enter <= clock.step + rolling or (train.state == MOVING and rolling > 1):
            actions[handle] = action_towards(episode.nodes[train.node], visit.node)
