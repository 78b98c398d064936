"""PPO in one file, on VectorEnv. It ends by scoring itself beside shortest-path."""

import numpy as np
import torch
from torch import nn

from reinforcement_learning import Decisions, Policy, Transitions, VectorEnv, evaluate

TESTS, UPDATES, ROLLOUT, BATCH = "0-4", 100, 16_384, 1024
LEARNING_RATE, LAMBDA, CLIP, ENTROPY = 3e-3, 0.95, 0.2, 0.003


def tower(inputs: int, outputs: int, last_gain: float) -> nn.Module:
    layers = [nn.Linear(inputs, 64), nn.Linear(64, 64), nn.Linear(64, outputs)]
    for layer, gain in zip(layers, (3.0, 1.4, last_gain), strict=True):  # Most inputs are near 0.
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])


class Agent(Policy):
    def __init__(self, state_size: int, action_size: int) -> None:
        self.actor, self.critic = tower(state_size, action_size, 0.01), tower(state_size, 1, 1.0)
        self.parameters = [*self.actor.parameters(), *self.critic.parameters()]

    def distribution(self, observation: np.ndarray, mask: np.ndarray) -> torch.distributions.Categorical:
        logits = self.actor(torch.from_numpy(observation)).masked_fill(~torch.from_numpy(mask), -1e9)
        return torch.distributions.Categorical(logits=logits, validate_args=False)

    def value(self, observation: np.ndarray) -> torch.Tensor:
        return self.critic(torch.from_numpy(observation))[:, 0]

    @torch.no_grad()
    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        distribution = self.distribution(decisions.observation, decisions.mask)
        actions = distribution.sample()
        if decisions.note is not None:  # The note comes back with the transition.
            decisions.note[:, 0] = distribution.log_prob(actions).numpy()
        return actions.numpy()


@torch.no_grad()
def advantages_and_targets(agent: Agent, rows: Transitions) -> tuple[torch.Tensor, torch.Tensor]:
    """Generalised advantage estimation along each train's own decisions."""
    value = agent.value(rows.observation).numpy()
    advantage = (rows.reward + rows.discount * agent.value(rows.next_observation).numpy() - value).tolist()
    later: dict[int, float] = {}  # By slot. A journey's last discount is 0, which ends the sum.
    for row, slot, discount in reversed(list(zip(range(len(value)), rows.slot, rows.discount, strict=True))):
        later[slot] = advantage[row] = advantage[row] + LAMBDA * discount * later.get(slot, 0.0)
    advantages = torch.tensor(advantage, dtype=torch.float32)
    return (advantages - advantages.mean()) / advantages.std(), advantages + torch.from_numpy(value)


def update(agent: Agent, optimiser: torch.optim.Optimizer, rows: Transitions) -> None:
    advantages, targets = advantages_and_targets(agent, rows)
    for batch in np.array_split(np.random.permutation(len(targets)), len(targets) // BATCH):
        distribution = agent.distribution(rows.observation[batch], rows.mask[batch])
        taken = distribution.log_prob(torch.from_numpy(rows.action[batch]))
        ratio, advantage = (taken - torch.from_numpy(rows.note[batch, 0])).exp(), advantages[batch]
        loss = -torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
        loss += 0.25 * (agent.value(rows.observation[batch]) - targets[batch]).square().mean()
        optimiser.zero_grad()
        (loss - ENTROPY * distribution.entropy().mean()).backward()
        nn.utils.clip_grad_norm_(agent.parameters, 0.5)
        optimiser.step()


def main(updates: int = UPDATES, levels: int = 10, seed: int = 0) -> dict[str, float]:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    np.random.seed(seed)
    env = VectorEnv(tests=TESTS, episodes=128, note_size=1, seed=seed)
    agent = Agent(env.size, env.action_count)
    optimiser = torch.optim.Adam(agent.parameters, LEARNING_RATE, fused=True)
    decisions = env.reset()
    for number in range(updates):
        steps, collected = [], 0
        while collected < ROLLOUT:
            decisions, transitions, _ = env.step(agent.act_batch(decisions))
            steps.append(transitions)
            collected += len(transitions.slot)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - number / updates)
        update(agent, optimiser, Transitions(*map(np.concatenate, zip(*steps, strict=True))))
    rows = evaluate([agent, "shortest-path"], tests=TESTS, levels=levels, processes=1)
    names = dict.fromkeys(row["policy"] for row in rows)
    return {name: float(np.mean([row["score"] for row in rows if row["policy"] == name])) for name in names}


if __name__ == "__main__":
    print(main())
