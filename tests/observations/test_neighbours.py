import numpy as np
import pytest

from reinforcement_learning import VectorEnv, load_policy
from tests.helpers import EAST, WEST, drawn_env, grid_of, train

# A line with a passing loop, and a track that has nothing to do with it.
TRACKS = grid_of(
    [(0, 0), (0, 29)], [(0, 3), (0, 4), (1, 4), (1, 9), (0, 9), (0, 10)], [(3, 0), (3, 29)], shape=(4, 30)
)


def seen_on_departure(others, count=6):
    """By a train that leaves (0, 1) eastwards, once the others stand on the map."""
    builder = load_policy(
        "random", neighbours=count, standoff_mask=False, trap_mask=False, order_mask=False
    ).builder
    env = drawn_env(TRACKS, [train((0, 1), EAST, (0, 27), departs=5), *others], obs_builder_object=builder)
    for step in range(5):
        observations = env.step({handle: 2 if step < 2 else 4 for handle in range(1, len(env.agents))})[0]
    assert 0 in builder.deciding
    parts = {name: (part.features, part.of(observations[0][None])[0]) for name, part in builder.parts.items()}
    names, rows = parts["neighbours"]
    return [dict(zip(names, row, strict=True)) for row in rows], dict(zip(*parts["summary"], strict=True))


OTHERS = [
    train((0, 12), EAST, (0, 28), speed=0.5),
    train((3, 2), EAST, (3, 20)),
    train((0, 20), WEST, (0, 2), speed=0.25),
]


def test_it_holds_the_trains_that_meet_ours_by_urgency_and_then_padding():
    (oncoming, leader, *padding), summary = seen_on_departure(OTHERS)
    assert [oncoming[name] for name in ("present", "oncoming", "same_way", "speed")] == [1, 1, 0, 0.25]
    assert [leader[name] for name in ("present", "oncoming", "same_way", "speed")] == [1, 0, 1, 0.5]
    assert oncoming["meeting_near"] == pytest.approx(8 / (8 + 20))
    assert not any(value for row in padding for value in row.values())
    assert (summary["on_map"], summary["ready"], summary["arrived"]) == (0.75, 0.25, 0)


def test_fewer_neighbours_are_the_first_of_more():
    few, many = (VectorEnv(tests="3", episodes=2, maps=1, neighbours=count) for count in (2, 9))
    decisions, full = [few.reset(), many.reset()], 0
    for _ in range(250):
        first, second = (
            env.parts["neighbours"].of(own.observation)
            for env, own in zip((few, many), decisions, strict=True)
        )
        np.testing.assert_array_equal(first, second[:, :2])
        assert np.abs(second).max(initial=0) <= 1
        full += second[:, 3, 0].sum()
        actions = decisions[0].mask.argmax(axis=1)
        decisions = [env.step(actions).decisions for env in (few, many)]
    assert full > 50
