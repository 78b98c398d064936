"""A program that uses every name that docs/own-code.md listed in the release."""

import json
import os
import pickle
import zlib
from argparse import Namespace
from unittest import mock

import numpy as np
import torch

import reinforcement_learning.policy
from reinforcement_learning import (
    DDDQNPolicy,
    Decisions,
    DuelingQNetwork,
    KitError,
    Policy,
    PPOAgent,
    ReplayBuffer,
    RouteObservation,
    Transitions,
    TreeObservation,
)
from reinforcement_learning.submission import SubmissionObservation, SubmissionPolicy
from tests.helpers import RELEASED_PPO, generate_env
from tests.release.record import OWN, kit
from tests.release.user_code import EveryHook, InBatches

FLAGS = Namespace(hidden_size=8, buffer_size=64, batch_size=16, rollout_size=32, use_gpu=False)
TRAIN = "train --suite quick --tests 0 --maps 2 --concurrent-trains 12 --n-evaluation-episodes 2"
TRAIN += " --evaluations 1 --final-levels 0"


def run_program(folder):
    """What it saw, as lists of numbers."""
    assert reinforcement_learning.policy.Policy is Policy
    torch.manual_seed(0)
    np.random.seed(0)
    route, tree = RouteObservation(version=1), TreeObservation(max_depth=1)
    dddqn = DDDQNPolicy(route.size, route.action_count, in_parameters=FLAGS, evaluation_mode=False)
    ppo = PPOAgent(tree.size, tree.action_count, num_agents=7, in_parameters=FLAGS, evaluation_mode=False)
    return {
        "sizes": [route.size, route.action_count, tree.size, tree.action_count, RouteObservation(1).size],
        "dddqn": own_loop(dddqn, route),
        "ppo": own_loop(ppo, tree),
        "files": files(dddqn, folder),
        "batches": own_batches(),
        "parts": network_and_buffer(folder),
        "submission": submission(),
        "hooks": calls_in_training(
            EveryHook, folder / "hooks", "--n-episodes", 2, "--control", "five-actions"
        ),
        "batch hooks": calls_in_training(
            InBatches, folder / "batches", "--decisions", 150, "--observation", "route-v1"
        ),
    }


def own_loop(policy, builder):
    """Each episode is left before its end, without a word to the policy."""
    chosen = []
    for seed in range(3):
        env, last = generate_env(seed=seed, obs_builder_object=builder), {}
        observations = builder.get_many(env.get_agent_handles())
        for _ in range(90):
            choices = {}
            for handle in builder.deciding:
                state, mask = observations[handle], builder.masks[handle]
                if handle in last:
                    *before, last_mask = last[handle]
                    policy.step(handle, *before, -0.1, state, False, mask=last_mask, next_mask=mask)
                choices[handle] = policy.act(handle, state, eps=0.0, mask=mask)
                last[handle] = state, choices[handle], mask
            chosen += choices.values()
            observations, _, dones, _ = env.step(builder.env_actions(choices))
            if dones["__all__"]:
                break
    return [len(chosen), sum(chosen), policy.loss]


def files(policy, folder):
    policy.test()
    policy.save(str(folder / "own-loop.pt"))
    policy.save_replay_buffer(str(folder / "buffer"))
    (folder / "whole-policy.pickle").write_bytes(pickle.dumps(policy))
    other = DDDQNPolicy(78, 3, FLAGS)
    other.load(str(folder / "own-loop.pt"))
    other.load_replay_buffer(str(folder / "buffer"))
    try:
        other.act(0, [1, 2, 3])
    except KitError:
        return [len(other.memory), *(other.clone().act(0, state) for state in np.eye(78)[:12])]


def own_batches():
    policy, random = PPOAgent(4, 3, 5, FLAGS), np.random.default_rng(0)
    slot, mask, state = np.arange(8), np.ones((8, 3), bool), random.random((8, 4), np.float32)
    for step in range(12):
        decisions = Decisions(slot, state, mask, np.zeros((8, policy.note_size), np.float32))
        action, following = policy.act_batch(decisions, 0.0), random.random((8, 4), np.float32)
        ended, reward = random.random(8) < 0.2, np.float32(action == 1)
        items = slot, state, mask, action, reward, np.float32(~ended), following, mask, ended, decisions.note
        policy.step_batch(Transitions(*items)._replace(reward=2 * reward))
        state = following if step % 3 else random.random((8, 4), np.float32)
    return [len(decisions), len(Transitions._fields), policy.on_policy_batch, policy.loss]


def network_and_buffer(folder):
    network = DuelingQNetwork(state_size=2, action_size=3, hidsize1=4, hidsize2=5)
    buffer, loaded = (ReplayBuffer(action_size=3, buffer_size=5, batch_size=4, device="cpu") for _ in "ab")
    for number in range(7):
        buffer.add([number, 1], number % 3, number, [number + 1, 1], number == 6)
    buffer.save(str(folder / "own-buffer"))
    loaded.load(str(folder / "own-buffer"))
    states, *others = loaded.sample()
    return [len(loaded), network(states).sum().item(), *(column.sum().item() for column in others)]


def submission():
    """Here and for `EveryHook`, it follows the changelog's upgrade steps."""
    arrivals = []
    for variables in (
        {
            "FLATLAND_KIT_POLICY": str(RELEASED_PPO),
            "FLATLAND_KIT_DEVICE": "cpu",
        },
        {
            "FLATLAND_KIT_POLICY": "random",
            "FLATLAND_KIT_OBSERVATION": "tree",
            "FLATLAND_KIT_MAX_DEPTH": "1",
            "FLATLAND_KIT_CONTROL": "five-actions",
        },
        {"FLATLAND_KIT_POLICY": "shortest-path", "FLATLAND_KIT_CONTROL": "signals-v1"},
    ):
        with mock.patch.dict(os.environ, variables):
            policy = SubmissionPolicy()
        env = generate_env(seed=5, obs_builder_object=SubmissionObservation())
        handles = env.get_agent_handles()
        observations = env.obs_builder.get_many(handles)
        while not env.dones["__all__"]:
            observations = env.step(policy.act_many(handles, observations=list(observations.values())))[0]
        arrivals += [agent.arrival_time or 0 for agent in env.agents]
    return arrivals


def calls_in_training(policy_class, run, budget, amount, *flags):
    policy_class.calls.clear()
    flags += ("--blame", 0, "--standing-cost", 0, "--track-toll", 4, "--deadlock-penalty", 1)
    kit(
        *TRAIN.split(),
        "--policy",
        f"{OWN}:{policy_class.__name__}",
        budget,
        amount,
        *flags,
        "--out",
        run,
    )
    kit("train", "--resume", run, budget, 2 * amount)
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    own_steps = max(line.get("training/own_steps", 0) for line in lines)
    return [len(policy_class.calls), zlib.crc32("\n".join(policy_class.calls).encode()), own_steps]
