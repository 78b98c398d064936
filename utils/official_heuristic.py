"""For `flatland-kit evaluate utils.official_heuristic:OfficialHeuristic`. It needs the extra: bench."""

from flatland_baselines.deadlock_avoidance_heuristic.policy import deadlock_avoidance_policy


class OfficialHeuristic(deadlock_avoidance_policy.DeadlockAvoidanceHeuristics):
    """With a seed, and without its limit on the length of a path, at which it crashes on the largest maps."""

    def __init__(self) -> None:
        super().__init__(seed=0)
        self.k_shortest_path_cutoff = None
