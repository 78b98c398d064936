import copy

import numpy as np
import pytest
import torch

from reinforcement_learning import Decisions, KitError, Transitions, load_policy, train
from reinforcement_learning.learners.networks.compiled_actor import CompiledActor
from reinforcement_learning.learners.ppo import PPOAgent, PPOConfig
from reinforcement_learning.learners.registry import learner_class
from reinforcement_learning.learners.sampling import masked_softmax, sample
from reinforcement_learning.observations.parts import Part, side_by_side
from tests.helpers import SMALL_FLAGS
from tests.learners.variants import VARIANTS

TRANSFORMER = "docs.examples.my_network:Transformer"
PARTS = side_by_side(
    {
        "own": Part(("bias", "noise")),
        "neighbours": Part(("present", "oncoming", "has_priority"), members=4),
        "summary": Part(("secret",), critic_only=True),
    }
)


def new_learner(variant, network, parts=PARTS):
    algorithm, settings = VARIANTS[variant]
    torch.manual_seed(0)
    kind, size = learner_class(algorithm), max(part.columns.stop for part in parts.values())
    return kind(size, 2, in_parameters=kind.config_type.parse({**settings, "network": network}), parts=parts)


def right_of_way_task(random, rows):
    """Give way if the one oncoming neighbour has priority. The others' priority is a decoy."""
    neighbours = np.stack(
        [random.random((rows, 4)) < 0.7, np.zeros((rows, 4)), random.integers(2, size=(rows, 4))], 2
    )
    oncoming = np.arange(rows), random.integers(4, size=rows)
    neighbours[(*oncoming, slice(2))] = 1
    neighbours *= neighbours[:, :, :1]
    columns = np.ones(rows), random.random(rows), neighbours.reshape(rows, -1), random.random(rows)
    return np.column_stack(columns).astype(np.float32), neighbours[(*oncoming, 2)]


def success_after_training(policy, batches=120):
    random, slots, mask, ended = (
        np.random.default_rng(0),
        np.arange(256),
        np.ones((256, 2), bool),
        np.ones(256, bool),
    )
    results = []
    for batch in range(batches):
        states, answers = right_of_way_task(random, 256)
        decisions = Decisions(
            slots, states[:, : policy.state_size], mask, np.zeros((256, policy.note_size), np.float32)
        )
        actions = policy.act_batch(decisions, 0.3 * (batch < batches - 4 and not policy.samples_actions))
        results.append(np.float32(actions == answers))
        policy.step_batch(
            Transitions(
                *decisions[:3],
                actions,
                results[-1],
                np.zeros(256, np.float32),
                *decisions[1:3],
                ended,
                decisions.note,
            )
        )
    return np.mean(results[-4:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "network"),
    [*((variant, "attention") for variant in ("ppo", "ppg-dual", "dddqn", "dmc")), ("ppo", TRANSFORMER)],
)
def test_attention_solves_a_task_that_depends_on_a_neighbour(variant, network):
    assert success_after_training(new_learner(variant, network), 80) > 0.9


def test_the_trains_own_values_cannot_solve_it():
    assert success_after_training(new_learner("ppo", "mlp", {"own": PARTS["own"]}), 80) < 0.6


@pytest.mark.parametrize("network", ["attention", TRANSFORMER])
def test_order_and_padding_make_no_difference(network):
    policy, random = new_learner("ppo", network), np.random.default_rng(1)
    success_after_training(policy, 10)  # So that the normaliser has moved.
    states = right_of_way_task(random, 50)[0]
    changed, neighbours = states.copy(), PARTS["neighbours"].of(states)[:, [2, 0, 3, 1]]
    neighbours[:, :, 1:] += 5 * (1 - neighbours[:, :, :1])
    changed[:, PARTS["neighbours"].columns] = neighbours.reshape(50, -1)
    np.testing.assert_allclose(policy.outputs(changed)[0], policy.outputs(states)[0], atol=1e-5)
    changed[:, PARTS["neighbours"].columns] = 0
    assert np.abs(policy.outputs(changed)[0] - policy.outputs(states)[0]).max() > 1e-3


@pytest.mark.parametrize("network", ["mlp", "attention"])
@pytest.mark.parametrize("variant", ["ppo", "ppg-dual", "ppo-recurrent", "dddqn", "dmc-history"])
def test_only_a_critic_reads_the_summary(variant, network):
    policy, states = new_learner(variant, network), right_of_way_task(np.random.default_rng(0), 9)[0]
    changed, hidden = (
        states + np.eye(15, dtype=np.float32)[-1],
        np.zeros((9, policy.hidden_width), np.float32),
    )
    np.testing.assert_array_equal(policy.outputs(changed, hidden)[0], policy.outputs(states, hidden)[0])
    if policy.samples_actions:
        values = [
            policy.network.estimate(torch.tensor(rows), torch.tensor(hidden))[0] for rows in (states, changed)
        ]
        assert not torch.equal(*values)


@pytest.mark.parametrize("rows", [1, 32, 77])
def test_the_compiled_actor_equals_torchs_and_follows_its_updates(rows):
    policy = new_learner("ppo", "mlp")
    actor, states = CompiledActor(policy.network), right_of_way_task(np.random.default_rng(0), rows)[0]
    untrained = actor(states)
    success_after_training(policy, 10)
    np.testing.assert_allclose(actor(states), policy.outputs(states)[0], atol=1e-5)
    assert np.abs(actor(states) - untrained).max() > 1e-2
    assert not CompiledActor.fits(new_learner("ppo", "attention").network)
    assert not CompiledActor.fits(PPOAgent(3, 2, in_parameters=PPOConfig(recurrent_size=2)).network)


def test_the_compiled_actor_follows_a_network_whose_memory_moves():
    policy, states = new_learner("ppo", "mlp"), right_of_way_task(np.random.default_rng(0), 9)[0]
    policy.compiled_actor = CompiledActor(policy.network)
    copied = copy.deepcopy(policy)
    policy.network.share_memory()  # As sending it to another process does.
    for learner in (policy, copied):
        with torch.no_grad():
            learner.network.actor[-1].bias += 5
            expected = learner.network(torch.tensor(states))[0]
        np.testing.assert_allclose(learner.outputs(states)[0], expected, atol=1e-5)


@pytest.mark.parametrize("row", [[np.nan, 1], [0, 0], [np.inf, 1]])
def test_sampling_refuses_a_row_that_is_no_distribution(row):
    with pytest.raises(KitError, match="NaN"):
        sample(np.array([[1.0, 1.0], row]), np.random.default_rng(0))


def test_sampling_equals_plain_numpy():
    random = np.random.default_rng(0)
    logits, mask = random.normal(0, 30, (500, 5)).astype(np.float32), random.random((500, 5)) < 0.6
    mask[:, 3] = True
    probabilities = masked_softmax(logits, mask)
    np.testing.assert_allclose(
        probabilities, torch.tensor(np.where(mask, logits, -np.inf)).softmax(1), atol=1e-6
    )
    draws = np.random.default_rng(1).random((500, 1)) * mask.sum(axis=1, keepdims=True)
    assert (sample(mask, np.random.default_rng(1)) == (mask.cumsum(axis=1) <= draws).sum(axis=1)).all()


def test_a_networks_arguments_are_flags_with_help_and_are_stored(kit, refusal, capsys, tmp_path):
    with pytest.raises(SystemExit):
        kit("train", "--network", TRANSFORMER, "--help")
    assert "Of a token" in capsys.readouterr().out
    assert "--width" in refusal("train", "--network", TRANSFORMER, "--widht", 8)
    assert "--width" in refusal("train", "--width", 8)
    train(
        **SMALL_FLAGS,
        network=TRANSFORMER,
        observation="neighbours",
        width=6,
        decisions=9,
        evaluations=0,
        out=tmp_path,
    )
    assert load_policy(tmp_path).network.encoder.body.own.out_features == 6


class ReturnsNothing(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()

    def forward(self, parts):
        return None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"network": "atention"}, "attention"),
        ({"network": "attention", "observation": "tree"}, "observation neighbours"),
        ({"network": TRANSFORMER}, "neighbours"),
        ({"network": TRANSFORMER, "observation": "neighbours", "heads": 5}, "divisible"),
        ({"network": ReturnsNothing}, "must return one tensor"),
        ({"network": "attention", "policy": "tests.training.user_classes:Holds"}, "no use of network"),
    ],
)
def test_a_network_that_cannot_work_is_refused(tmp_path, options, cause):
    with pytest.raises(KitError, match=cause):
        train(**SMALL_FLAGS, **options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
