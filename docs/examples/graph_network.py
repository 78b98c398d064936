"""A graph network over the rails, trained by PPO's clipped loss on whole trajectories' returns.

The graph's vertices are the sections of track. Messages travel against the direction of driving, so that a
section learns what lies beyond it. A train sees other trains only through those messages.

flatland-kit train --policy graph_network:GraphPolicy --out runs/graph
"""

from collections import defaultdict
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from reinforcement_learning import Decisions, Policy, Transitions, kernel

TURNS = (1, 2, 3)  # Left, forward and right.
WIDTH, LAYERS, SECTION_FEATURES = 16, 4, 4
ROLLOUT, MINIBATCH = 2048, 128
LEARNING_RATE, CLIP, ENTROPY = 3e-3, 0.2, 0.01


@kernel
def observe(view: Any, handle: int) -> tuple:
    """How much of a detour each turn is, and the train's own state."""
    train, detours = view.trains[handle], np.ones(len(TURNS))
    for action in TURNS:
        node = view.after(train.node, action)
        if node >= 0:
            detours[action - 1] = min(view.distances[train.goal, node] + 1 - train.distance, 20) / 10 - 1
    slack = (train.latest_arrival - view.step - train.distance / train.max_speed) / view.step_limit
    return detours, train.on_map, train.max_speed, 4 * slack


class Graph(NamedTuple):
    features: np.ndarray  # [section, feature]
    edges: np.ndarray  # [2, edge]
    ways: np.ndarray  # The section that each turn leads to.


def graph_of(view: Any, handle: int) -> Graph:
    trains, count = view.trains.view(np.ndarray), len(view.section_lengths)
    train, occupants = trains[handle], view.occupants[view.cells]  # By node.
    taken = np.flatnonzero((occupants >= 0) & (occupants != handle))
    same_way = trains["node"][occupants[taken]] == taken
    features = np.zeros((count, SECTION_FEATURES), np.float32)
    features[:, 0] = np.log1p(view.section_lengths) / 3
    features[view.sections[taken], 1 + same_way] = 1  # Oncoming trains, and those that run our way.
    features[view.sections, 3] = view.distances[train["goal"]] < train["distance"]
    # A turn that is not there leads to the train's own section.
    nodes = [node if (node := view.after(train["node"], action)) >= 0 else train["node"] for action in TURNS]
    return Graph(features, view.section_edges, view.sections[nodes])


class GraphNetwork(nn.Module):
    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__()
        self.embed = nn.Linear(SECTION_FEATURES, WIDTH)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS))
        inputs = state_size + len(TURNS) * WIDTH
        self.heads = nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, action_size + 1))

    def forward(self, graphs: list[Graph], observation: Tensor, mask: Tensor) -> tuple[Categorical, Tensor]:
        """The policy, and the value. The graphs are joined into one, as graph libraries do."""
        features, edges, ways = zip(*graphs, strict=True)
        starts = np.cumsum([0, *map(len, features[:-1])])
        source, target = torch.tensor(
            np.hstack([own + start for own, start in zip(edges, starts, strict=True)])
        )
        sections = self.embed(torch.tensor(np.concatenate(features)))  # [section, width]
        for layer in self.layers:
            sections = sections.index_add(
                0, source, layer(sections).relu().index_select(0, target), alpha=0.5
            )
        ahead = sections[torch.tensor(np.array(ways) + starts[:, None])].flatten(1)  # [row, turn * width]
        outputs = self.heads(torch.cat([observation, ahead], dim=1))
        return Categorical(logits=outputs[:, 1:].masked_fill(~mask, -1e9)), outputs[:, 0]


class GraphPolicy(Policy):
    observation = observe
    train_defaults: ClassVar = {"tests": "0-2", "concurrent_trains": 256, "n_evaluation_episodes": 24}
    works_on_workers = False  # It keeps the graphs.

    def __init__(self, state_size: int, action_size: int) -> None:
        self.network = GraphNetwork(state_size, action_size)
        self.optimiser = torch.optim.Adam(self.network.parameters(), LEARNING_RATE)
        self.seen: dict[int, list] = defaultdict(list)  # By slot, for the trajectory under way.
        self.rewards: dict[int, list] = defaultdict(list)
        self.rollout: list[tuple] = []

    @torch.no_grad()
    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        views = {episode: decisions.view(episode) for episode in set(decisions.episode)}
        graphs = list(map(graph_of, map(views.get, decisions.episode), decisions.handle))
        policy, values = self.network(
            graphs, torch.tensor(decisions.observation), torch.tensor(decisions.mask)
        )
        actions = policy.sample()
        if decisions.note is not None:  # In training.
            played = actions.tolist(), policy.log_prob(actions).tolist(), values.tolist()
            for slot, *row in zip(decisions.slot, graphs, *decisions[1:3], *played, strict=True):
                self.seen[slot].append(row)
        return actions.numpy()

    def step_batch(self, transitions: Transitions) -> None:
        for slot, reward, ended in zip(transitions.slot, transitions.reward, transitions.ended, strict=True):
            self.rewards[slot].append(reward)
            if ended:  # From the end backwards. After a resume, the beginning may be missing.
                returns = np.cumsum(self.rewards.pop(slot)[::-1])
                self.rollout += [
                    (*row, own) for row, own in zip(self.seen.pop(slot, [])[::-1], returns, strict=False)
                ]
        if len(self.rollout) >= ROLLOUT:
            self.update()

    def update(self) -> None:
        (graphs, *columns), self.rollout = zip(*self.rollout, strict=True), []
        observation, mask, action, old_log_prob, old_value, returns = map(
            torch.tensor, map(np.array, columns)
        )
        advantage = returns - old_value
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        for rows in torch.randperm(len(action)).split(MINIBATCH):
            policy, value = self.network([graphs[row] for row in rows], observation[rows], mask[rows])
            ratio = (policy.log_prob(action[rows]) - old_log_prob[rows]).exp()
            gain = torch.min(ratio * advantage[rows], ratio.clamp(1 - CLIP, 1 + CLIP) * advantage[rows])
            loss = 0.25 * (value - returns[rows]).square() - gain - ENTROPY * policy.entropy()
            self.optimiser.zero_grad()
            loss.mean().backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 0.5)
            self.optimiser.step()

    def set_progress(self, fraction: float) -> None:
        self.optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - 0.95 * fraction)

    def save(self, filename: str) -> None:
        torch.save(self.network.state_dict(), filename)

    def load(self, filename: str) -> None:
        self.network.load_state_dict(torch.load(filename))
