"""Every learner and variant, with settings small enough for tests."""

_PPO = {
    "rollout_size": 512,
    "batch_size": 128,
    "epochs": 2,
    "entropy_coefficient": 0.02,
    "learning_rate": 2e-3,
}
_PPG = {**_PPO, "policy_iterations": 3, "auxiliary_batch_size": 256}
_DMC = {"rollout_size": 512, "buffer_size": 2000, "batch_size": 64, "learning_rate": 3e-3}
_DQN = {
    "n_step": 1,
    "buffer_size": 3000,
    "buffer_min_size": 200,
    "batch_size": 64,
    "update_every": 32,
    "tau": 0.1,
    "learning_rate": 3e-3,
}

VARIANTS = {
    "ppo": ("ppo", _PPO),
    "ppo-raw": ("ppo", {**_PPO, "normalise_observations": False, "normalise_returns": False}),
    "ppo-recurrent": ("ppo", {**_PPO, "recurrent_size": 8}),
    "ppo-ewma": ("ppo", {**_PPO, "ewma_decay": 0.8}),
    "ppo-critic-free": ("ppo", {**_PPO, "critic": False, "buffer_size": 1000, "eps_start": 0.2}),
    "ppg-dual": ("ppg", _PPG),
    "ppg-dual-recurrent": ("ppg", {**_PPG, "recurrent_size": 8}),
    "ppg-shared": ("ppg", {**_PPG, "architecture": "shared"}),
    "ppg-detach-ewma-recurrent": (
        "ppg",
        {**_PPG, "architecture": "detach", "ewma_decay": 0.8, "recurrent_size": 8},
    ),
    "dmc": ("dmc", _DMC),
    "dmc-history": ("dmc", {**_DMC, "history": 2}),
    "dddqn": ("dddqn", _DQN),
    "dddqn-single": ("dddqn", {**_DQN, "double": False}),
    "dddqn-n-step": ("dddqn", {**_DQN, "n_step": 3}),
    "dddqn-prioritised": ("dddqn", {**_DQN, "prioritised": True}),
}


def flags_of(variant):
    algorithm, settings = VARIANTS[variant]
    return [
        "--policy",
        algorithm,
        *(word for name, value in settings.items() for word in (f"--{name}", value)),
    ]
