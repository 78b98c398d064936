"""Evaluation during training: quick, and on seeds that are kept apart for choosing the best checkpoint."""

import math

import numpy as np

from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.player import decide
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.engines import Engine
from reinforcement_learning.railway.outcome import Outcome, outcome_of
from reinforcement_learning.railway.sources import Purpose, Source, Ticket

SELECTION_MAPS = 10

Case = tuple[Source, Ticket]


def selection_cases(sources: list[Source], count: int) -> list[Case]:
    """The same episodes every time, spread evenly over the sources."""
    rounds = math.ceil(count / len(sources))
    cases = [
        (source, Ticket(Purpose.SELECTION, index % SELECTION_MAPS, 7919 * (index * len(sources) + number)))
        for index in range(rounds)
        for number, source in enumerate(sources)
    ]
    return [cases[index] for index in np.linspace(0, len(cases) - 1, count).round().astype(int)]


def play_cases(
    policy: Policy, builder: Builder, engine: Engine, cases: list[Case], lanes: int
) -> list[Outcome]:
    """Play them in groups of `lanes`, without learning."""
    outcomes = []
    builder.open(engine.episodes, lanes, max(source.train_count for source, _ in cases))
    for first in range(0, len(cases), lanes):
        group = cases[first : first + lanes]
        for lane, (source, ticket) in enumerate(group):
            engine.start(lane, source, ticket)
            builder.start(lane, ticket.draw, engine.env(lane))
        policy.reset(engine.env(0))
        policy.start_episode(train=False)
        running = len(group)
        while running:
            decide(policy, builder, builder.observe(), train=False)
            running -= len(engine.step())
        policy.end_episode(train=False)
        outcomes += [outcome_of(episode) for episode in engine.episodes.items[: len(group)]]
    return outcomes


def evaluation_metrics(outcomes: list[Outcome]) -> dict[str, float]:
    metrics = {"evaluation/deadlocked_mean": float(np.mean([outcome.deadlocked for outcome in outcomes]))}
    for name, values in (
        ("scores", [o.score for o in outcomes]),
        ("completions", [o.arrived for o in outcomes]),
    ):
        for statistic in ("mean", "min", "max", "std"):
            metrics[f"evaluation/{name}_{statistic}"] = float(getattr(np, statistic)(values))
    return metrics
