"""Looks for conflicts in a plan from the stock environment's track alone, without the planner's tables."""

import math


def conflicts_in(plan, env, places):
    now, holder, moves, found = env._elapsed_steps, {}, set(), []
    spaced = env.rewards.collision_factor > 0
    for handle, (journey, agent) in enumerate(zip(plan.journeys, env.agents, strict=True)):
        visits = [
            (places[v.node], int(v.enter)) for v in plan.visits[handle, journey.cursor : journey.length]
        ]
        if not visits:
            assert agent.current_configuration is None, "a train on the map has no plan"
            continue
        assert visits[0][0] == (agent.current_configuration or agent.initial_configuration)
        assert journey.parked or visits[-1][0] in agent.targets
        ends = [enter for _, enter in visits[1:]] + [
            env._max_episode_steps * 5 if journey.parked else visits[-1][1] + 1
        ]
        progress, speed = agent.speed_counter.distance, agent.speed_counter.max_speed
        for index, ((place, enter), leave) in enumerate(zip(visits, ends, strict=True)):
            resource, is_last = env.resource_map.get_resource(place), index == len(visits) - 1
            for step in range(max(enter, now), leave + (spaced and not is_last)):
                if holder.setdefault((resource, step), handle) != handle:
                    found.append(f"trains {handle} and {holder[resource, step]} in {resource} at {step}")
            if is_last:
                continue
            following = visits[index + 1][0]
            assert following in env.rail.get_successor_configurations(place)
            rolling = math.ceil((1 - progress) / speed)
            assert leave - max(enter, now) >= rolling, "faster than the train can go"
            progress += rolling * speed - 1
            moves.add((resource, env.resource_map.get_resource(following), leave))
    return found + [f"a swap at {move}" for move in moves if (move[1], move[0], move[2]) in moves]
