"""The flags of every command that plays episodes for a score."""

from dataclasses import dataclass

from reinforcement_learning.evaluation.engine_choice import EngineName
from reinforcement_learning.policies.choice import PolicyFlags
from reinforcement_learning.scenarios.selection import EvaluationChoice
from reinforcement_learning.settings import PositiveAmount, PositiveCount


@dataclass(kw_only=True)
class PlayingFlags(PolicyFlags, EvaluationChoice):
    engine: EngineName = "auto"
    """auto is the compiled twin wherever its results are identical to the stock environment's."""


@dataclass(kw_only=True)
class ScoringFlags(PlayingFlags):
    processes: PositiveCount | None = None
    """How many episodes are played at once. By default one for each core."""
    episode_seconds: PositiveAmount | None = None
    """An episode that takes longer counts as failed, and the others go on."""
