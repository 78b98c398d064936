"""Stable-Baselines3's MaskablePPO on `gym_env`, and its model as a policy of the kit.

python with_sb3.py
flatland-kit evaluate with_sb3:Trained random --suite quick
flatland-kit bundle with_sb3:Trained --platform flatland3 --out submission
"""

import time

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env

from reinforcement_learning import Decisions, Policy, gym_env

MODEL = "maskable_ppo.zip"


class Trained(Policy):
    def __init__(self) -> None:
        self.model = MaskablePPO.load(MODEL, device="cpu")

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        return self.model.predict(decisions.observation, action_masks=decisions.mask, deterministic=True)[0]


def main(minutes: float = 3, steps: int = 10**9) -> MaskablePPO:
    torch.set_num_threads(1)  # The network is too small for more.
    envs = make_vec_env(gym_env, n_envs=32, seed=0, env_kwargs={"suite": "quick"})
    model = MaskablePPO(
        "MlpPolicy", envs, learning_rate=1e-3, n_steps=128, batch_size=512, n_epochs=4, seed=0, device="cpu"
    )
    deadline = time.monotonic() + 60 * minutes
    model.learn(steps, callback=lambda *_: time.monotonic() < deadline)
    model.save(MODEL)
    return model


if __name__ == "__main__":
    main()
