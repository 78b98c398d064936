"""Policies and rewards as users write them."""

import numpy as np
import torch
from flatland.envs.rewards import DefaultRewards

from reinforcement_learning import Policy


class Holds(Policy):
    def act(self, handle, state, eps=0.0):
        return 2


class Forgets(Policy):
    def step(self, *transition): ...


class NothingToSave(Policy):
    def save(self, filename): ...

    def load(self, filename): ...


class Records(NothingToSave):
    def __init__(self, choose=lambda: 0):
        self.choose, self.calls, self.transitions = choose, [], []

    def act(self, handle, state, eps=0.0):
        self.calls.append("act")
        return self.choose()

    def step(self, handle, state, action, reward, next_state, done):
        self.calls.append("step")
        self.transitions.append((handle, state, action, reward, next_state, done))

    def reset(self, env=None):
        self.calls.append("reset")

    def start_episode(self, train):
        self.calls.append("start_episode")

    def end_episode(self, train):
        self.calls.append("end_episode")

    def start_step(self, train):
        self.calls.append("start_step")

    def end_step(self, train):
        self.calls.append("end_step")


class Seven(Policy):
    def act(self, handle, state, eps=0.0):
        return 7


class Dice(Policy):
    """Draws from the global generators, as most users' policies do."""

    def act(self, handle, state, eps=0.0):
        return int(np.random.random() + torch.rand(()) > 1.5)


class Doubled(DefaultRewards):
    def end_of_episode_reward(self, agent, distance_map, elapsed_steps):
        return 2 * super().end_of_episode_reward(agent, distance_map, elapsed_steps)


class ReportsFromWorkers(NothingToSave):
    note_size, on_policy_batch = 2, 1000

    def __init__(self, in_parameters):
        self.device, self.progress, self.notes = int(in_parameters.device.partition(":")[2] or -1), 0, set()

    def set_progress(self, fraction):
        self.progress = fraction

    def act_batch(self, decisions, eps=0.0):
        decisions.note[:] = self.device, self.progress
        return decisions.mask.argmax(axis=1)

    def step_batch(self, transitions):
        self.notes |= set(map(tuple, transitions.note))

    def metrics(self):
        devices, progress = zip(*self.notes, strict=True)
        return {"devices": len(set(devices)), "progress": max(progress)}
