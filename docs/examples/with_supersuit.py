"""One network for all trains, by SuperSuit's recipe for Stable-Baselines3.

Most of these samples are of trains that are not asked. with_sb3.py learns from decisions alone.
"""

import supersuit
from stable_baselines3 import PPO

from reinforcement_learning import parallel_env


def main(steps: int = 1_000_000, **episodes: object) -> PPO:
    env = parallel_env(**{"suite": "quick", "tests": "0"} | episodes, mask_in_info=True)
    env = supersuit.black_death_v3(env)  # A train that has arrived sees zeros, until the episode ends.
    env = supersuit.pettingzoo_env_to_vec_env_v1(env)
    env = supersuit.concat_vec_envs_v1(env, 2, base_class="stable_baselines3")
    return PPO("MlpPolicy", env, n_steps=256, batch_size=512, verbose=1, device="cpu").learn(steps)


if __name__ == "__main__":
    main()
