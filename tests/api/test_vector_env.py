import pickle
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest

from reinforcement_learning import KitError, PPOAgent, VectorEnv
from reinforcement_learning.learners.sampling import sample
from reinforcement_learning.scenarios.sources import GeneratedSource
from tests.helpers import child_environment

SMALL = {"suite": "quick", "episodes": 5, "maps": 2}
KERNELS = "docs.examples.my_kernels"


def answers(decisions):
    """They depend on nothing but the row itself."""
    weights = (
        1
        + (decisions.step[:, None] * 7 + decisions.handle[:, None] + np.arange(decisions.mask.shape[1]) * 5)
        % 6
    )
    weights[:, 0] += 3
    return (weights * decisions.mask).argmax(axis=1)


def history(env, steps=400, seed=None):
    decisions, seen = env.reset(seed), []
    for _ in range(steps):
        decisions, transitions, outcomes = env.step(answers(decisions))
        order = np.lexsort((transitions.ended, transitions.slot))
        arrays = [*decisions[:3], decisions.label, *(column[order] for column in transitions)]
        seen.append([np.asarray(array).tolist() for array in arrays] + [o.score for o in outcomes])
    return seen


def test_rows_name_their_train_and_ended_episodes_start_anew():
    env, random, outcomes = (
        VectorEnv(suite="quick", tests="1", episodes=3, maps=2),
        np.random.default_rng(0),
        [],
    )
    decisions, steps, earned = env.reset(), np.zeros(3, int), 0.0
    assert len(decisions.slot) > 0
    steps[:] = decisions.step[0]
    while len(outcomes) < 8:
        assert decisions.observation.shape == (len(decisions.slot), env.size)
        assert (decisions.slot == decisions.episode * 8 + decisions.handle).all()
        assert (decisions.step == steps[decisions.episode]).all()
        before = env.train_steps
        decisions, transitions, ended = env.step(sample(decisions.mask, random))
        assert env.train_steps == before + 3 * 8
        steps, earned = steps + 1, earned + transitions.reward.sum()
        for outcome in ended:
            assert outcome.steps == steps[outcome.episode]
            assert outcome.arrived == env.trains.arrived[outcome.episode].mean()
            steps[outcome.episode] = 0
        outcomes += ended
    assert earned != 0
    assert len({outcome.score for outcome in outcomes}) == len(outcomes)


def test_a_seed_repeats_everything():
    env = VectorEnv(**SMALL, seed=3)
    first = history(env)
    assert first == history(env, seed=3) == history(VectorEnv(**SMALL), seed=3)
    assert first != history(env, seed=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {
            "observation": "neighbours",
            "features": f"{KERNELS}:rivals",
            "reward_terms": f"{KERNELS}:standing_costs",
        },
        {"observation": "tree"},
        {"teacher": "planner"},
        {"control": "dispatch"},
    ],
    ids=["kernels", "tree", "teacher", "dispatch"],
)
def test_results_do_not_depend_on_the_number_of_threads(options):
    assert history(VectorEnv(**SMALL, **options)) == history(VectorEnv(**SMALL, **options, threads=3))


def test_an_episode_drawn_into_used_arrays_is_as_good_as_a_new_one(monkeypatch):
    options = {"suite": "flatland3-disrupted", "tests": "2", "episodes": 4, "maps": 1}
    env = VectorEnv(**options)
    env.reset()
    arrays, in_place = env._env.episode(0), history(env, 1200, seed=1)
    assert env._env.episode(0) is arrays
    redraw = GeneratedSource.redraw_episode
    monkeypatch.setattr(
        GeneratedSource,
        "redraw_episode",
        lambda self, used, key: used.clock[0].step_limit == 0 and redraw(self, used, key),
    )
    assert history(env, 1200, seed=1) == in_place
    assert env._env.episode(0) is not arrays


@pytest.mark.parametrize(
    "options",
    [{}, {"teacher": "planner"}, {"control": "dispatch"}, {"rewards": "tests.training.user_classes:Doubled"}],
)
def test_a_restored_episode_goes_on_as_the_original_did_in_any_place(options):
    def to_its_end(decisions, episode):
        seen = []
        while True:
            own = decisions.episode == episode
            labels = None if decisions.label is None else decisions.label[own].tolist()
            seen.append((decisions.handle[own].tolist(), decisions.observation[own].tolist(), labels))
            decisions, transitions, outcomes = env.step(answers(decisions))
            seen.append(sorted(transitions.reward[transitions.slot // env.most_trains == episode].tolist()))
            for outcome in outcomes:
                if outcome.episode == episode:
                    return seen, outcome.score

    env = VectorEnv(suite="starter", tests="1", episodes=2, maps=2, **options)
    decisions = env.reset()
    for _ in range(15):
        decisions = env.step(answers(decisions)).decisions
    copy = env.copy_episode(0)
    original = to_its_end(decisions, 0)
    assert to_its_end(env.restore_episode(1, copy), 1) == original
    if "rewards" not in options:
        assert to_its_end(env.restore_episode(0, copy, seed=5), 0) != original


def test_the_view_of_all_trains_is_read_only_and_shows_no_random_state():
    env = VectorEnv(**SMALL)
    history(env, 40)
    trains = env.trains
    assert trains.shape == (5, 14)
    assert set(trains.exists.sum(axis=1)) <= {4, 8, 14}
    for env_index, own in enumerate(trains):
        episode = env._env.episode(env_index)
        on_map = episode.trains["node"][episode.trains["node"] >= 0]
        assert own.row[own.on_map].tolist() == episode.nodes["row"][on_map].tolist()
    assert trains.on_map.any()
    assert "random" not in trains.dtype.names
    with pytest.raises(ValueError, match="read-only"):
        trains.row[0, 0] = 1


def test_notes_come_back_with_their_transitions():
    env = VectorEnv(**SMALL, note_size=1)
    decisions, count = env.reset(), 0
    while count < 50:
        decisions.note[:, 0] = decisions.observation.sum(axis=1)
        decisions, transitions, _ = env.step(answers(decisions))
        assert transitions.note[:, 0].tolist() == transitions.observation.sum(axis=1).tolist()
        count += len(transitions.slot)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"episodes": 0}, "above 0"),
        ({"episodes": 10**9}, "fewer episodes"),
        ({"suit": "quick"}, "suite"),
        ({"observation": "state"}, "planner's own"),
        ({"trains": 5, "suite": "quick"}, "one test of your own"),
        ({"size": "3x3"}, "sides from"),
        ({"features": "os:getcwd"}, "@kernel"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(KitError, match=cause):
        VectorEnv(**arguments)


def test_bad_calls_name_their_cause_and_change_nothing():
    env, other = VectorEnv(**SMALL), VectorEnv(**SMALL)
    with pytest.raises(KitError, match="reset"):
        env.step([])
    decisions, _ = env.reset(), other.reset()
    actions = answers(decisions)
    for wrong in (np.append(actions, 0), actions + 0.5, actions + 3):
        with pytest.raises(KitError):
            env.step(wrong)
    with pytest.raises(KitError, match="no episode 5"):
        env.copy_episode(5)
    with pytest.raises(KitError, match="no copy from this"):
        env.restore_episode(0, other.copy_episode(0))
    env.step(actions.tolist())
    other.step(actions)
    assert (env.trains == other.trains).all()


def test_it_needs_no_torch():
    script = (
        "import sys; from reinforcement_learning import VectorEnv; "
        "env = VectorEnv(trains=6, size='25x28', cities=2, episodes=2, maps=1, teacher='planner'); "
        "env.step(env.reset().label); assert env.most_trains == 6 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], env=child_environment(), check=True)


def test_changing_the_decisions_or_restoring_another_episode_spoils_no_transition():
    env = VectorEnv(tests="3", episodes=40, maps=1, note_size=1)
    decisions = env.reset()
    actions, kept = answers(decisions), decisions.slot[decisions.episode != decisions.episode[0]]
    decisions.observation[:], decisions.note[:] = -9, 7
    env.restore_episode(decisions.episode[0], deepcopy(env.copy_episode(decisions.episode[0])))
    notes = {}
    while not set(kept) <= set(notes):
        decisions, transitions, _ = env.step(actions)
        assert (transitions.observation >= -1).all()
        actions, notes = (
            answers(decisions),
            dict(zip(transitions.slot, transitions.note[:, 0], strict=True)) | notes,
        )
    assert {notes[slot] for slot in kept} == {7}


@pytest.mark.parametrize("duplicate", [deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_the_environment_goes_on_by_itself(duplicate):
    env = VectorEnv(**SMALL, threads=2, teacher="ppo")
    history(env, 50)
    other = duplicate(env)
    expected = history(env, 300, seed=2)
    assert history(env, 300, seed=2) == expected
    del env
    assert history(other, 300, seed=2) == expected


def test_a_built_in_learner_says_what_it_needs():
    env, policy = VectorEnv(**SMALL), PPOAgent(96, 3)
    with pytest.raises(KitError, match="note_size=1"):
        policy.step_batch(env.step(policy.act_batch(env.reset())).transitions)
    with pytest.raises(KitError, match="takes 96 values"):
        policy.act_batch(VectorEnv(**SMALL, observation="tree").reset())
