"""A training loop of your own, on the stock environment."""

from flatland.env_generation.env_generator import env_generator

from reinforcement_learning import DDDQNPolicy, RouteObservation

builder = RouteObservation()
policy = DDDQNPolicy(builder.size, builder.action_count)

for seed in range(3):
    env, observations, _ = env_generator(seed=seed, obs_builder_object=builder)
    last, earned = {}, dict.fromkeys(observations, 0.0)
    while not env.dones["__all__"]:
        choices = {}
        for handle in builder.deciding:
            state, mask = observations[handle], builder.masks[handle]
            if handle in last:
                policy.step(handle, *last[handle], earned[handle], state, False, next_mask=mask)
            choices[handle] = policy.act(handle, state, eps=0.1, mask=mask)
            last[handle], earned[handle] = (state, choices[handle]), 0.0
        observations, rewards, _, _ = env.step(builder.env_actions(choices))
        for handle, reward in rewards.items():
            earned[handle] += reward / env._max_episode_steps
    for handle, (state, action) in last.items():
        policy.step(handle, state, action, earned[handle], state, True)

policy.save("own.pt")
