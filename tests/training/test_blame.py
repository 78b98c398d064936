"""Who is charged for a wait."""

import numba
import numpy as np
import pytest

from reinforcement_learning import VectorEnv
from reinforcement_learning.railway.blame import share_blame
from reinforcement_learning.railway.episode import NOBODY, Episode, new_trains
from reinforcement_learning.railway.timetable import new_clock
from reinforcement_learning.railway.waits import CHOSE, WAIT
from tests.helpers import EAST, LINE, drawn_env, save_env, train


def blamed(blockers, step=0, chose=(), deadlocked=()):
    trains, waits, clock = new_trains(len(blockers)), np.zeros(len(blockers), WAIT), new_clock(100, 1)
    waits["blockers"][:, 0], clock["step"] = blockers, step
    waits["reason"][list(chose)], trains["deadlocked"][list(deadlocked)] = CHOSE, True
    episode = Episode(**dict.fromkeys(Episode._fields, np.zeros(0)) | {"trains": trains, "clock": clock})
    steps = np.ones(len(blockers))
    _share(episode, waits, steps)
    return steps.tolist()


@numba.njit
def _share(episode, waits, steps):
    share_blame(episode, waits, steps)


def test_the_head_of_a_queue_pays_for_all_behind_it():
    assert blamed([1, 2, NOBODY, 2, NOBODY]) == [0, 0, 15, 0, 0]
    assert blamed([1, 2, NOBODY], step=1) == [0, 0, 0], "between two looks"


def test_a_train_that_chose_to_hold_heads_its_own_queue():
    assert blamed([1, 2, NOBODY], chose=[1]) == [0, 5, 0]


def test_a_jam_costs_four_times_as_much_and_a_circle_shares_it():
    assert blamed([1, NOBODY], deadlocked=[1]) == [0, 20]
    assert np.mean([blamed([1, 2, 0, 0], step) for step in range(0, 60, 5)], axis=0) == pytest.approx(
        [80 / 3] * 3 + [0]
    )


@pytest.mark.parametrize(
    "observation", [{}, {"observation": "tree"}, {"observation": "tree", "control": "five-actions"}]
)
def test_a_slow_train_pays_for_the_fast_one_behind_it(tmp_path, observation):
    trains = [train((0, 2), EAST, (0, 10), speed=0.1), train((0, 1), EAST, (0, 10))]
    file = save_env(drawn_env(LINE, trains, step_limit=100), tmp_path / "env.pkl")

    def returns(blame):
        env = VectorEnv(envs=file, episodes=1, blame=blame, **observation)
        decisions, outcomes = env.reset(), []
        while not outcomes:
            decisions, _, outcomes = env.step(np.full(len(decisions.slot), 2 if observation else 0))
        return env._env.assembler.episode_returns(0, 2).copy()

    # The fast train stands for nine in ten of about 80 steps.
    assert returns(2) - returns(0) == pytest.approx([-2 * 72 / 100, 0], abs=0.2)
