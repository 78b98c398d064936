"""RLlib's PPO on `parallel_env`. All trains share one policy."""

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from reinforcement_learning import parallel_env, start_ray


def main(iterations: int = 50, **episodes: object) -> int:
    """Returns how many episodes have ended."""
    ray = start_ray()  # Unlike ray.init(), it listens on loopback only, and asks no cloud service.
    # RLlib's default network reads one vector, and no mask. The kit takes a masked action for a hold.
    arguments = {"suite": "quick", "tests": "0", "mask_in_info": True} | episodes
    tune.register_env("flatland", lambda _: ParallelPettingZooEnv(parallel_env(**arguments)))
    config = (
        PPOConfig()
        .environment("flatland")
        .env_runners(num_env_runners=0)
        .multi_agent(policies={"train"}, policy_mapping_fn=lambda *_, **__: "train")
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[64, 64]))
        .training(train_batch_size_per_learner=1000, minibatch_size=500, num_epochs=4, lr=1e-3)
    )
    algorithm = config.build_algo()
    try:
        for _ in range(iterations):
            played = algorithm.train()["env_runners"]
            print(
                f"{played['num_episodes_lifetime']:.0f} episodes, return {played['episode_return_mean']:.2f}"
            )
    finally:
        algorithm.stop()
        ray.shutdown()
    return int(played["num_episodes_lifetime"])


if __name__ == "__main__":
    main()
