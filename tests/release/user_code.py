"""Classes as a user of the release wrote them."""

import pickle
from pathlib import Path

import numpy as np
import torch
from flatland.core.env_observation_builder import ObservationBuilder

from reinforcement_learning import DDDQNPolicy, DuelingQNetwork, Policy, PPOAgent, ReplayBuffer, kernel


class PickledNetwork(Policy):
    """Saves in the starter kit's way: whole objects, which name the modules of their classes."""

    def __init__(self, state_size, action_size, in_parameters, evaluation_mode):
        self.action_size, self.evaluation_mode = action_size, evaluation_mode
        self.network = DuelingQNetwork(state_size, action_size, in_parameters.hidden_size, 4)
        self.memory = ReplayBuffer(action_size, in_parameters.buffer_size, 8, "cpu")

    def act(self, handle, state, eps=0.0):
        if np.random.random() < eps:
            return np.random.randint(self.action_size)
        return self.network(torch.as_tensor(state)[None]).argmax()

    def step(self, handle, state, action, reward, next_state, done):
        self.memory.add(state, action, reward, next_state, done)
        states, actions, rewards, _, _ = self.memory.sample()
        self.network.zero_grad()
        (self.network(states).gather(1, actions) - rewards).square().mean().backward()
        for parameter in self.network.parameters():
            parameter.data -= 0.01 * parameter.grad

    def save(self, filename):
        torch.save((self.network, self.memory), filename)

    def load(self, filename):
        self.network, self.memory = torch.load(filename, weights_only=False)


class PickledLearners(Policy):
    """Holds two of the kit's learners, and pickles them whole."""

    def __init__(self, state_size, action_size):
        settings = {"hidden_size": 8, "batch_size": 16, "buffer_size": 40}
        self.learners = (
            DDDQNPolicy(state_size, action_size, settings | {"n_step": 2, "prioritised": True}),
            PPOAgent(state_size, action_size, 1, settings | {"rollout_size": 32, "ewma_decay": 0.5}),
        )

    def reseed(self, seed):
        for learner in self.learners:
            learner.reseed(seed)

    def act(self, handle, state, eps=0.0):
        return self.learners[handle % 2].act(handle, state, eps)

    def step(self, handle, *transition):
        self.learners[handle % 2].step(handle, *transition)

    def save(self, filename):
        Path(filename).write_bytes(pickle.dumps(self.learners))

    def load(self, filename):
        self.learners = pickle.loads(Path(filename).read_bytes())


class Cautious(PPOAgent):
    def step(self, handle, state, action, reward, next_state, done):
        super().step(handle, state, action, min(reward, 1.0), next_state, done)


class Scaled(torch.nn.Module):
    def __init__(self, shapes, factor=1.0):
        super().__init__()
        self.layer, self.factor = torch.nn.Linear(shapes["own"][0], 6), factor

    def forward(self, parts):
        return self.factor * self.layer(parts["own"])


@kernel
def lateness(view, handle):
    return (view.step - view.trains[handle].latest_arrival) / view.step_limit


@kernel
def company(view, handle):
    return view.trains["on_map"].mean()


@kernel
def standing(view, handle):
    return -0.01 * (view.trains[handle].on_map and view.trains[handle].speed == 0)


class Position(ObservationBuilder):
    def get(self, handle=0):
        agent = self.env.agents[handle]
        (row, column), heading = agent.current_configuration or agent.initial_configuration
        return [row / 25, column / 25, heading / 4, agent.current_configuration is None]


class EveryHook(Policy):
    """Writes down the order in which the kit calls it."""

    observation = "tree"
    calls = []  # noqa: RUF012

    def __init__(self, state_size, action_size, num_agents, evaluation_mode, in_parameters):
        self.steps = 0
        self.calls.append(
            f"new {state_size} {action_size} {num_agents} {evaluation_mode} {in_parameters.tau}"
        )

    def act(self, handle, state, eps=0.0):
        self.calls.append(f"act {handle}")
        return np.int64(2)

    def step(self, handle, state, action, reward, next_state, done):
        self.steps += 1
        self.calls.append(f"step {handle} {action} {reward:.4f} {done}")

    def save(self, filename):
        np.save(f"{filename}.npy", self.steps)

    def load(self, filename):
        self.calls.append(f"load {np.load(f'{filename}.npy')}")

    def reset(self, env=None):
        self.calls.append("reset")

    def start_episode(self, train):
        self.calls.append(f"start_episode {train}")

    def end_episode(self, train):
        self.calls.append(f"end_episode {train}")

    def start_step(self, train):
        self.calls.append(f"start_step {train}")

    def end_step(self, train):
        self.calls.append(f"end_step {train}")

    def set_progress(self, fraction):
        self.calls.append(f"set_progress {fraction:.3f}")

    def metrics(self):
        return {"own_steps": self.steps}

    def training_state(self):
        return {"steps": self.steps}

    def load_training_state(self, state):
        self.steps = state["steps"]
        self.calls.append(f"load_training_state {self.steps}")


class InBatches(Policy):
    note_size, on_policy_batch = 1, 64
    calls = []  # noqa: RUF012

    def __init__(self):
        self.reseed(0)

    def reseed(self, seed):
        self.random = np.random.default_rng(seed)

    def save(self, filename): ...

    def load(self, filename): ...

    def load_training_state(self, state):
        self.reseed(0)  # The release did not keep this generator.

    def clone(self):
        self.calls.append("clone")
        return InBatches()

    def release_slots(self, slots):
        self.calls.append(f"release {slots.start} {slots.stop}")

    def act_batch(self, decisions, eps=0.0):
        slot, observation, mask, note = decisions
        if note is not None:
            note[:, 0] = observation[:, 2]
        self.calls.append(f"act {slot.tolist()} {note is None}")
        return (mask * self.random.random(mask.shape) * [9, 2, 1]).argmax(axis=1)

    def step_batch(self, transitions):
        slot, observation, mask, action, reward, discount, next_observation, next_mask, ended, note = (
            transitions
        )
        assert (note[:, 0] == observation[:, 2]).all()
        assert (next_observation.shape, next_mask.shape) == (observation.shape, mask.shape)
        sums = f"{reward.sum():.4f} {discount.sum():.4f} {ended.sum()}"
        self.calls.append(f"step {slot.tolist()} {action.tolist()} {sums}")
