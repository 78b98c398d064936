import numpy as np
import pytest

from reinforcement_learning import Policy, VectorEnv, evaluate
from reinforcement_learning.learners.sampling import sample
from tests.helpers import EAST, LOOP, WEST, drawn_env, save_env, train

SMALL = {"suite": "quick", "maps": 3, "episodes": 8}


def test_it_asks_masks_and_drives_as_signals_does():
    three, five = VectorEnv(**SMALL), VectorEnv(**SMALL, observation="tree")
    random, ours, theirs, used = np.random.default_rng(0), five.reset(), three.reset(), set()
    for _ in range(400):
        assert ours.slot.tolist() == theirs.slot.tolist()
        answers, actions = sample(theirs.mask, random), []
        for row, answer in enumerate(answers):
            view = three.view(theirs.episode[row])
            train = view.trains[theirs.handle[row]]
            turns = [
                view.after(train.node, action) if train.on_map else [-1, -1, train.node, -1][action]
                for action in range(4)
            ]
            named = [*(turns.index(node) for node in train.branches), 4]
            assert set(np.flatnonzero(ours.mask[row])) == set(np.compress(theirs.mask[row], named))
            actions.append(named[answer])
        used.update(actions)
        ours, theirs = five.step(actions).decisions, three.step(answers).decisions
        np.testing.assert_array_equal(five.trains.node, three.trains.node)
    assert used == {1, 2, 3, 4}


class Constant(Policy):
    observation = "tree"

    def __init__(self, action=2):
        self.action = action

    def act(self, handle, state, eps=0.0):
        return self.action


@pytest.mark.parametrize("action", range(5))
def test_an_action_means_what_it_does_in_flatland_even_where_it_is_masked(tmp_path, action):
    trains = [train((1, 1), EAST, (1, 12)), train((1, 12), WEST, (1, 1))]
    file = save_env(drawn_env(LOOP, trains), tmp_path / "env.pkl")
    (row,) = evaluate(Constant(action), envs=file)
    assert (row["arrived"], row["deadlocked"]) == (action in (1, 2, 3), 0)


def test_the_planner_teaches_under_it():
    env = VectorEnv(**SMALL, observation="tree", teacher="planner")
    decisions, outcomes = env.reset(), []
    while len(outcomes) < 8:
        labels = np.where(decisions.label >= 0, decisions.label, decisions.mask.argmax(axis=1))
        decisions, _, ended = env.step(labels)
        outcomes += ended
    assert np.mean([outcome.arrived for outcome in outcomes]) > 0.85
    assert env.label_counts["labelled"] > 5 * env.label_counts["masked"]
