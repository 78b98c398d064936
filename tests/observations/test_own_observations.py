"""A user's kernel or plain builder as the whole observation, masks, and the view."""

import importlib.util
from typing import NamedTuple

import numpy as np
import pytest

from docs.examples import lookout
from reinforcement_learning import KitError, Policy, VectorEnv, evaluate, kernel, load_policy, train
from reinforcement_learning.common.settings import plain_value
from reinforcement_learning.common.user_code import name_of
from reinforcement_learning.envs.engines import ExactEngine, StockEngine
from reinforcement_learning.learners.sampling import Preferences, sample
from reinforcement_learning.observations.registry import BuilderSettings, make_builder
from reinforcement_learning.scenarios.selection import EvaluationEpisodes
from reinforcement_learning.stock.reward_classes import new_rewards
from reinforcement_learning.submission import SubmissionPolicy
from tests.helpers import PIN, SMALL_FLAGS, generate_env, player_of, require, save_env, varied_env
from tests.observations.plain_builders import Counting, Crowd, Lookout, Rows

SMALL = {"suite": "quick", "maps": 2, "episodes": 4}


def play_randomly(env, steps=150):
    random, decisions = np.random.default_rng(0), env.reset()
    for _ in range(steps):
        yield decisions
        decisions = env.step(sample(decisions.mask, random)).decisions


class Named(NamedTuple):
    late: bool
    place: np.ndarray
    others: np.ndarray


@kernel
def mixed(view, handle):
    train, others = view.trains[handle], np.zeros((3, 2))
    for row in range(2):
        others[row] = 1.0, 1.0 * view.trains[row].distance
    return Named(view.step > train.latest_arrival, np.array([train.row, train.column]), others)


@kernel
def nearest(view, handle):
    return np.ones((2, 3)) * view.trains[handle].max_speed


@kernel
def pair(view, handle):
    return 1.0 * handle, 2.0


@kernel
def growing(view, handle):
    return np.zeros(1 + view.step)


@kernel
def edge_count(view, handle):
    return view.section_edges.shape[1]


@kernel
def never_stop(view, handle, action):
    return action != 4


@kernel
def nothing(view, handle, action):
    return False


@kernel
def only_to_the_higher_node(view, handle, action):
    branches = view.trains[handle].branches
    return action < 2 and branches[action] == branches.max()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_docs_kernel_gives_the_plain_builders_values(seed):
    env = generate_env(seed=seed, n_agents=20, n_cities=3, malfunction_interval=100)
    builder, plain = make_builder(BuilderSettings(observation=lookout.observe)), Lookout()
    builder.reset(env)
    plain.env, random, compared = env, np.random.default_rng(0), []
    while not env.dones["__all__"]:
        values = builder.get_many(env.get_agent_handles())
        for handle in builder.deciding:
            np.testing.assert_allclose(values[handle], plain.get(handle), atol=1e-6)
            compared.append(values[handle])
        answers = sample(builder.masks[builder.deciding], random).tolist()
        env.step(builder.env_actions(dict(zip(builder.deciding, answers, strict=True))))
    assert (np.ptp(compared, axis=0)[[0, 1, 2, 4, 5, 6, 7, 8, 9, 11, 12]] > 0).all()


def test_numbers_and_vectors_join_the_own_values_and_a_set_becomes_a_part():
    env = VectorEnv(**SMALL, observation=mixed, features=[pair, edge_count])
    assert env.parts["own"].features == ("late", "place_0", "place_1", "pair_0", "pair_1", "edge_count")
    assert (env.parts["others"].shape, env.action_count) == ((3, 2), 5)
    for decisions in play_randomly(env):
        for episode, handle, values in zip(
            decisions.episode, decisions.handle, decisions.observation, strict=True
        ):
            view = env.view(episode)
            train, first, second = view.trains[[handle, 0, 1]]
            own = [
                view.step > train.latest_arrival,
                train.row,
                train.column,
                handle,
                2,
                len(view.section_edges.T),
            ]
            assert values.tolist() == [*own, 1, first.distance, 1, second.distance, 0, 0]


def test_a_set_leaves_the_built_in_parts_as_they_are():
    plain, wider = (VectorEnv(**SMALL, observation="neighbours", features=own) for own in (None, [nearest]))
    for one, other in zip(play_randomly(plain, 60), play_randomly(wider, 60), strict=True):
        assert (wider.parts["nearest"].of(other.observation) > 0).all()
        for name, part in plain.parts.items():
            np.testing.assert_array_equal(part.of(one.observation), wider.parts[name].of(other.observation))


def test_a_result_that_changes_its_size_is_refused():
    with pytest.raises(KitError, match="growing failed: its result has another size"):
        list(play_randomly(VectorEnv(**SMALL, observation=growing)))


def test_a_mask_only_narrows_and_never_to_nothing():
    free, narrowed, emptied = (
        VectorEnv(**SMALL, observation=pair, mask=own) for own in (None, never_stop, nothing)
    )
    decisions = [env.reset() for env in (free, narrowed, emptied)]
    for _ in range(150):
        np.testing.assert_array_equal(decisions[1].mask, decisions[0].mask & [1, 1, 1, 1, 0])
        np.testing.assert_array_equal(decisions[2].mask, decisions[0].mask)
        moves = decisions[1].mask.argmax(axis=1)
        # A policy that knows no masks says stop, and is made to move.
        answers = moves, np.full_like(moves, 4), moves
        decisions = [
            env.step(own).decisions for env, own in zip((free, narrowed, emptied), answers, strict=True)
        ]


def test_a_mask_under_signals_knows_where_the_branches_lead():
    env, forks = VectorEnv(**SMALL, mask=only_to_the_higher_node), 0
    for decisions in play_randomly(env):
        for row in np.flatnonzero(~decisions.mask[:, 2]):
            view = env.view(decisions.episode[row])
            train = view.trains[decisions.handle[row]]
            assert decisions.mask[row].tolist() == [*(train.branches == train.branches.max()), False]
            assert not train.on_map or set(train.branches) <= set(view.exits[train.node])
            forks += train.branches.min() >= 0
    assert forks > 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"policy": "ppo", "observation": lookout.observe, "mask": lookout.allowed, "workers": 1},
        {"policy": "dddqn", "observation": mixed, "network": "attention", "mask": never_stop},
        {"policy": "ppo", "observation": nearest},
    ],
    ids=["workers", "attention", "only-a-set"],
)
def test_a_kernel_observation_trains_resumes_exports_and_bundles(kit, tmp_path, flags):
    require(importlib.util.find_spec("onnxruntime"), "needs the extra: onnx")
    run = train(**SMALL_FLAGS, **flags, decisions=1500, evaluations=1, out=tmp_path / "run")
    train(resume=run, decisions=3000)
    kit("export", run, "--onnx", tmp_path / "policy.onnx")
    layouts = [load_policy(path).builder.layout() for path in (run, tmp_path / "policy.onnx")]
    assert {layout.mask for layout in layouts} == {plain_value(flags.get("mask"))}
    assert {layout.control for layout in layouts} == {"decision-points"}
    if flags["observation"] is lookout.observe:  # The others' module is this one, with all that it imports.
        kit("bundle", tmp_path / "policy.onnx", *PIN, "--out", tmp_path / "bundle")
        assert list(tmp_path.glob("bundle/code/observe_*.py"))


def test_the_view_is_read_only_and_stays_as_it_was():
    env = VectorEnv(**SMALL)
    first, *_, last = [(decisions, decisions.view(1)) for decisions in play_randomly(env, 40)]
    assert not any(array.flags.writeable for array in first[1][2:])
    assert (first[1].occupants < 0).all() and not first[1].trains.on_map.any()
    assert (last[1].occupants >= 0).sum() == last[1].trains.on_map.sum() > 0
    with pytest.raises(KitError, match="gone on"):
        first[0].view(1)
    with pytest.raises(KitError, match="no episode 4"):
        env.view(4)


def test_the_sections_edges_are_the_rails():
    view = next(play_randomly(VectorEnv(**SMALL))).view(0)
    nodes, ways = np.nonzero(view.exits >= 0)
    pairs = set(zip(view.sections[nodes], view.sections[view.exits[nodes, ways]], strict=True))
    assert {pair for pair in pairs if pair[0] != pair[1]} == set(map(tuple, view.section_edges.T))
    assert np.bincount(view.sections).tolist() == view.section_lengths.tolist()
    for node, exits in enumerate(view.exits):
        assert {view.after(node, action) for action in range(5)} == {*exits, -1}
        distance = view.distances[0, node]
        assert not 0 < distance < 2**28 or view.distances[0, view.towards(0, node)] == distance - 1


class Watching(Policy):
    samples_actions, seen = True, []

    def act_batch(self, decisions, eps=0.0):
        for episode, handle, step in zip(decisions.episode, decisions.handle, decisions.step, strict=True):
            view = decisions.view(episode)
            assert view.step == step and view.trains[handle].branches[0] >= 0
        shared = [np.asarray(item).tolist() for item in (view.step, view.occupants, view.section_edges)]
        self.seen.append(
            {name: view.trains[name].tolist() for name in view.trains.dtype.names} | {"": shared}
        )
        self.preferences = Preferences("probability", decisions.mask / decisions.mask.sum(axis=1)[:, None])
        return decisions.mask.argmax(axis=1)


def test_the_view_is_the_same_on_both_engines_and_in_a_submission(tmp_path, monkeypatch):
    file, seen = (
        save_env(
            varied_env(6, n_agents=12, line_length=3, rewards=new_rewards("ecml2026")), tmp_path / "env.pkl"
        ),
        [],
    )
    for engine in ("compiled", "stock"):
        player, (case,) = player_of(Watching), EvaluationEpisodes(envs=file).cases()
        Watching.seen = []
        player.play([case], "ecml2026", ExactEngine if engine == "compiled" else StockEngine)
        seen.append(Watching.seen.copy())
    monkeypatch.setenv("FLATLAND_KIT_POLICY", name_of(Watching))
    policy, env = SubmissionPolicy(), case[0].open_env(case[1], "ecml2026")
    Watching.seen = []
    while not env.dones["__all__"]:
        env.step(policy.act_many(env.get_agent_handles(), [env]))
    assert seen[0] == seen[1] == Watching.seen
    rewards, actions = (np.array([own[name] for own in seen[0]]) for name in ("reward", "action"))
    assert rewards.any() and {2, 4} <= set(actions.ravel())


def test_look_ahead_shows_each_future_its_own_view():
    Watching.seen = []
    evaluate(Watching, suite="quick", tests="0", levels=1, processes=1, lookahead=2)
    assert len(Watching.seen) > 100


def test_a_builder_may_return_an_array_for_all_trains():
    for decisions in play_randomly(VectorEnv(**SMALL, observation=Rows), 40):
        assert decisions.observation[:, 1].tolist() == decisions.handle.tolist()


def test_a_builder_is_asked_about_just_the_asked_trains_only_if_it_says_that_it_is_stateless():
    env = VectorEnv(**SMALL, observation=Counting)
    Counting.asked.clear()
    rows = sum(len(decisions.slot) for decisions in play_randomly(env, 40))
    assert sum(Counting.asked) == rows + len(env._env.decisions.slot)
    env = VectorEnv(**SMALL, observation=Crowd)
    for decisions in play_randomly(env, 40):
        assert (
            decisions.observation[:, 0].tolist() == env.trains.on_map.sum(axis=1)[decisions.episode].tolist()
        )
