"""The settings of every command that plays episodes for a score."""

from pydantic import Field

from reinforcement_learning.common.settings import PositiveAmount, PositiveCount
from reinforcement_learning.evaluation.engine_choice import EngineName
from reinforcement_learning.policies.spec import PolicySettings
from reinforcement_learning.scenarios.selection import EvaluationEpisodes


class PlayingSettings(PolicySettings, EvaluationEpisodes):
    engine: EngineName = "auto"
    """auto is the compiled twin wherever its results are identical to the stock environment's."""


class ScoringSettings(PlayingSettings):
    processes: PositiveCount | None = Field(default=None, le=512)
    """How many episodes are played at once. By default one for each core."""
    episode_seconds: PositiveAmount | None = Field(default=None, le=1_000_000)
    """An episode that takes longer counts as failed, and the others go on."""
    resume: bool = False
    """Use the finished episodes of an unfinished evaluation again, even if code of your own played them."""
