"""Telling the user early how fast a run goes, and what would be faster."""

from reinforcement_learning.common.processes import core_count
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.abilities import works_in_batches
from reinforcement_learning.policy import Policy
from reinforcement_learning.training.settings import RunSettings

_PHASES = {
    "step": "simulating",
    "preproc": "observing",
    "inference": "acting",
    "learn": "learning",
    "reset": "starting episodes",
    "teacher": "teaching",
    "burst": "playing",
}


def pace_sentence(metrics: dict[str, float], config: RunSettings, builder: Builder, policy: Policy) -> str:
    """From an early line of metrics."""
    seconds = {doing: metrics.get(f"timer/{phase}", 0.0) for phase, doing in _PHASES.items()}
    slowest = max(seconds, key=seconds.__getitem__)
    share = seconds[slowest] / (sum(seconds.values()) or 1)
    rate = metrics["throughput/decisions"]
    sentence = f"About {rate:,.0f} decisions a second, with {share:.0%} of the time in {slowest}."
    if builder.observation.needs_stock_env:
        return f"{sentence} As a @kernel, the observation would be a hundred times as fast, or more."
    if not works_in_batches(type(policy)):
        return f"{sentence} With act_batch and step_batch, the policy would get many episodes at once."
    if policy.works_on_workers and not config.workers and core_count() > 2 and slowest != "learning":
        return f"{sentence} --workers {min(core_count() - 1, 4)} would use more cores."
    return sentence
