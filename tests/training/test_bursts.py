"""A burst gives what the same answers give step by step."""

from collections import defaultdict, deque

import numpy as np
import pytest
import torch

from reinforcement_learning import KitError
from reinforcement_learning.common.batches import concatenate, take
from reinforcement_learning.learners.losses import chosen, masked_log_softmax
from reinforcement_learning.training.bursts import Bursts
from reinforcement_learning.training.collector import Collector
from reinforcement_learning.training.trainer import Trainer
from tests.helpers import SMALL_RUN, data_path, metrics_of, setup_of
from tests.observations import faulty_kernels

OURS, FAULTY = "docs.examples.my_kernels", faulty_kernels.__name__
OWN_CODE = ("--features", f"{OURS}:rivals,{OURS}:free_track", "--reward-terms", f"{OURS}:standing_costs")


def trainer_of(tmp_path, *flags):
    return Trainer(setup_of(*SMALL_RUN, "--out", tmp_path / "run", *flags))


def started(trainer, in_bursts):
    setup, builder = trainer.setup, trainer.builder
    env = Collector(setup.run, setup.recipe.config, trainer.sources, trainer.policy, builder, 0, 20).env
    bursts = Bursts(env) if in_bursts else None
    env.start_idle()
    return env, bursts


def by_slot(batches):
    transitions = concatenate(batches)
    return take(transitions, np.argsort(transitions.slot, kind="stable"))


def play_in_bursts(trainer, wanted):
    (env, bursts), random = started(trainer, in_bursts=True), np.random.default_rng(0)
    batches, outcomes, actions = [], [], 0
    while len(env.idle) < env.num_envs:
        burst = bursts.play(trainer.policy.compiled_actor.layers(), random, wanted)
        batches, outcomes, actions = (
            batches + burst.transitions,
            outcomes + burst.outcomes,
            actions + burst.actions,
        )
    return by_slot(batches), outcomes, env.train_steps, actions


def repeat_step_by_step(trainer, transitions):
    answers = defaultdict(deque)
    for slot, action, note in zip(transitions.slot, transitions.action, transitions.note, strict=True):
        answers[slot].append((action, note))
    (env, _), batches, outcomes = started(trainer, in_bursts=False), [], []
    decisions = env.observe()
    while len(env.idle) < env.num_envs:
        given = [answers[slot].popleft() for slot in decisions.slot]
        actions, notes = (
            np.array([own[0] for own in given], int),
            np.reshape([own[1] for own in given], (-1, 1)),
        )
        decisions, closed, ended = env.step(actions, notes)
        batches, outcomes = [*batches, closed], outcomes + ended
    return by_slot(batches), outcomes, env.train_steps


def check_against_steps(trainer, wanted):
    ours, outcomes, train_steps, actions = play_in_bursts(trainer, wanted)
    theirs, their_outcomes, their_train_steps = repeat_step_by_step(trainer, ours)
    assert len(ours.slot) > 1000 and train_steps == their_train_steps
    for name, column in ours.columns().items():
        assert np.array_equal(column, theirs.columns()[name]), name
    scores = [
        sorted((own.episode, own.score, own.steps) for own in side) for side in (outcomes, their_outcomes)
    ]
    assert scores[0] == scores[1] and len(outcomes) == 20
    assert actions.tolist() == np.bincount(ours.action, minlength=len(actions)).tolist()
    return ours


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (("--threads", 3), 300),
        (("--threads", 1, "--blame", 0, "--gamma", 0.9, "--observation", "route-v1"), 1),
        (("--observation", "docs.examples.lookout:observe"), 100_000),
        (OWN_CODE, 300),
    ],
    ids=["route", "single-steps", "kernel", "features-and-terms"],
)
def test_bursts_give_the_transitions_of_single_steps(tmp_path, flags, wanted):
    check_against_steps(trainer_of(tmp_path, *flags), wanted)


def test_so_they_do_where_shares_run_out_of_room(tmp_path, monkeypatch):
    monkeypatch.setattr("reinforcement_learning.training.bursts.SPARE_ROOM", 0)
    check_against_steps(trainer_of(tmp_path), 100_000)


def test_so_they_do_with_stops_and_charged_collisions(tmp_path):
    file = data_path("ecml2026/level_0_scenario_1.pkl")
    flags = ("--envs", file, "--rewards", "ecml2026", "--out", tmp_path / "run")
    check_against_steps(Trainer(setup_of(*flags)), 300)


def test_answers_are_drawn_from_the_networks_probabilities_and_noted(tmp_path):
    trainer = trainer_of(tmp_path, "--load-policy", "ppo")
    played, *_ = play_in_bursts(trainer, 300)
    observation, mask, action = map(torch.as_tensor, (played.observation, played.mask, played.action))
    with torch.no_grad():
        log_probabilities = masked_log_softmax(trainer.policy.network(observation)[0], mask)
    assert played.note[:, 0] == pytest.approx(chosen(log_probabilities, action).numpy(), abs=1e-3)
    probabilities = log_probabilities.exp().numpy()
    spread = np.sqrt((probabilities * (1 - probabilities)).sum(axis=0))
    assert (abs(np.bincount(played.action) - probabilities.sum(axis=0)) < 4 * spread).all()
    assert (played.action != probabilities.argmax(axis=1)).any()


@pytest.mark.parametrize("flag", ["--features", "--reward-terms"])
def test_a_kernel_that_fails_in_a_burst_is_named(tmp_path, flag):
    others = {"--features": f"{OURS}:rivals", "--reward-terms": f"{OURS}:standing_costs"}
    others[flag] += f",{FAULTY}:asserts"
    trainer = trainer_of(tmp_path, *(word for pair in others.items() for word in pair))
    with pytest.raises(KitError, match=r"^[\w.]*:asserts failed.*too late"):
        play_in_bursts(trainer, 300)


@pytest.mark.parametrize(
    ("flags", "has_bursts"),
    [
        ((), True),
        (("--policy", "ppg"), True),
        (("--policy", "dddqn"), False),
        (("--eps-start", 0.1), False),
        (("--recurrent-size", 4), False),
        (("--observation", "neighbours"), False),
        (("--observation", "tree"), False),
        (("--plays", 2), False),
        (("--mask", "docs.examples.lookout:allowed"), False),
    ],
)
def test_a_run_has_bursts_only_where_they_leave_nothing_out(tmp_path, flags, has_bursts):
    assert trainer_of(tmp_path, "--concurrent-trains", 2048, *flags).collector.has_bursts == has_bursts


def test_a_run_that_ends_in_its_first_burst_claims_no_speed(kit, tmp_path):
    kit(
        "train",
        *SMALL_RUN,
        "--concurrent-trains",
        2048,
        "--decisions",
        1,
        "--evaluations",
        0,
        "--out",
        tmp_path,
    )
    assert [line["throughput/decisions"] for line in metrics_of(tmp_path)] == [0]
