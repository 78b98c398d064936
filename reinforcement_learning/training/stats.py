"""What happened since the last line of metrics."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from reinforcement_learning.railway.episode import PENALTY_NAMES
from reinforcement_learning.railway.fates import FATE_NAMES
from reinforcement_learning.railway.outcome import Outcome


@dataclass
class Stats:
    actions: np.ndarray  # How often each was chosen.
    masked_actions: int = 0
    outcomes: list[Outcome] = field(default_factory=list)
    raw_rewards: list[float] = field(default_factory=list)  # The mean over an episode's trains.
    shaped_rewards: list[float] = field(default_factory=list)
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    counts: Counter[str] = field(default_factory=Counter)  # By tag.

    def count_actions(self, actions: np.ndarray, masks: np.ndarray) -> None:
        self.actions += np.bincount(actions, minlength=len(self.actions))
        self.masked_actions += len(actions) - np.count_nonzero(masks[np.arange(len(actions)), actions])

    def absorb(self, other: "Stats") -> None:
        self.actions += other.actions
        self.masked_actions += other.masked_actions
        self.outcomes += other.outcomes
        self.raw_rewards += other.raw_rewards
        self.shaped_rewards += other.shaped_rewards
        self.add_seconds(other.seconds)
        self.counts.update(other.counts)

    def add_seconds(self, by_phase: dict[str, float]) -> None:
        for phase, seconds in by_phase.items():
            self.seconds[phase] += seconds

    def metrics(self, action_names: tuple[str, ...]) -> dict[str, float]:
        decisions = max(int(self.actions.sum()), 1)
        values = {
            f"actions/{name}": count / decisions
            for name, count in zip(action_names, self.actions, strict=True)
        }
        values["actions/masked"] = self.masked_actions / decisions
        values |= {f"timer/{phase}": seconds for phase, seconds in self.seconds.items()}
        values |= self.counts
        if self.outcomes:
            *columns, fates, _, _ = zip(*self.outcomes, strict=True)
            score, arrived, deadlocked, punctuality, steps, _, penalties = (
                np.mean(x, axis=0) for x in columns
            )
            weights = np.concatenate([np.full(len(own), 1 / len(own) / len(fates)) for own in fates])
            shares = np.bincount(np.concatenate(fates), weights, len(FATE_NAMES))
            values |= {
                "training/score": score,
                "training/completion": arrived,
                "training/deadlocked": deadlocked,
                "training/punctuality": punctuality,
                "training/nb_steps": steps,
                "training/raw_reward": np.mean(self.raw_rewards),
                "training/shaped_reward": np.mean(self.shaped_rewards),
            }
            values |= {f"penalties/{name}": lost for name, lost in zip(PENALTY_NAMES, penalties, strict=True)}
            values |= {f"fates/{name}": share for name, share in zip(FATE_NAMES[1:], shares[1:], strict=True)}
        return {name: float(value) for name, value in values.items()}
