"""TorchRL's PPO on `parallel_env`. All trains share one actor and one critic."""

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss, ValueEstimators

from reinforcement_learning import parallel_env

# TorchRL stacks the agents train_0, train_1 and so on into the group "train".
OBSERVATION, ACTION = ("train", "observation", "observation"), ("train", "action")


def main(steps: int = 50_000, **episodes: object) -> list[float]:
    """Returns the score of each episode."""
    flatland = parallel_env(**{"suite": "quick", "tests": "0"} | episodes)
    # Without done_on_any=False, the first arrival would end the episode.
    env = PettingZooWrapper(flatland, use_mask=True, done_on_any=False)
    size, actions = env.observation_spec[OBSERVATION].shape[-1], int(flatland.action_space("train_0").n)
    actor = ProbabilisticActor(
        TensorDictModule(MLP(size, actions, num_cells=[64, 64]), [OBSERVATION], [("train", "logits")]),
        in_keys={"logits": ("train", "logits"), "mask": ("train", "action_mask")},
        out_keys=[ACTION],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(MLP(size, 1, num_cells=[64, 64]), [OBSERVATION], [("train", "value")])
    loss = ClipPPOLoss(actor, critic, reduction="none")
    loss.set_keys(**{name: ("train", name) for name in ("action", "value", "reward", "done", "terminated")})
    loss.make_value_estimator(ValueEstimators.GAE, gamma=0.99, lmbda=0.95)
    optimiser, scores = torch.optim.Adam(loss.parameters(), 1e-3), []

    for batch in Collector(env, actor, frames_per_batch=500, total_frames=steps):
        with torch.no_grad():
            loss.value_estimator(batch, params=loss.critic_network_params)
        is_there, is_asked = batch["train", "mask"], batch["train", "info", "asked"].bool()
        for _ in range(4):
            losses = loss(batch)
            # Only an asked train's action counts.
            total = (losses["loss_objective"] * is_asked).mean() + (losses["loss_critic"] * is_there).mean()
            optimiser.zero_grad()
            total.backward()
            optimiser.step()
        last_steps = batch["next"][batch["next", "done"].squeeze(-1)]
        scores += last_steps["train", "info", "score"].amax(dim=1).tolist()  # 0 for trains that have left.
        print(f"{len(scores)} episodes, the latest scores {[round(score, 3) for score in scores[-3:]]}")
    return scores


if __name__ == "__main__":
    main()
