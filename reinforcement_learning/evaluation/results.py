"""What an evaluation finds."""

from dataclasses import dataclass


@dataclass
class EpisodeResult:
    test: str
    episode: str
    trains: int
    steps: int
    score: float
    arrived: float
    deadlocked: float
    penalties: dict[str, float]  # The score lost to each kind.
    seconds_per_step: float  # The policy's and its builder's, without the environment's.
    first_step_seconds: float
    slowest_step_seconds: float  # After the first.
    punctuality: float
    fates: dict[str, float]  # Of those that did not arrive, as shares of all trains.


@dataclass
class PolicyResult:
    name: str
    episodes: list[EpisodeResult]
    engine: str  # compiled, stock, or mixed.
    # For the checkpoints of a run folder.
    run: str | None = None
    training_seconds: float = 0.0
    is_snapshot: bool = False  # One from along the way, and not the run's best.
