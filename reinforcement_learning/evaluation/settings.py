"""The settings of every command that plays episodes for a score."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field

from reinforcement_learning.common.files import check_outputs
from reinforcement_learning.common.settings import PositiveAmount, PositiveCount, flag
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.engine_choice import EngineName
from reinforcement_learning.policies.loading import rewards_of
from reinforcement_learning.policies.spec import PolicyFile, PolicySettings, PolicySpec
from reinforcement_learning.scenarios.selection import EvaluationEpisodes


class PlayingSettings(PolicySettings, EvaluationEpisodes):
    engine: EngineName = "auto"
    """auto is the compiled twin wherever its results are identical to the stock environment's."""

    def check_outputs(self, names: Sequence[str], specs: Sequence[PolicySpec]) -> None:
        """`names` are the settings that name files to write."""
        inputs = [self.envs, *(spec.path for spec in specs if isinstance(spec, PolicyFile))]
        check_outputs({flag(name): getattr(self, name) for name in names}, inputs)

    def with_rewards_of(self, specs: Sequence[PolicySpec]) -> Self:
        """A file does not say how it is scored, so by default that is how the policies were trained."""
        if self.rewards or not self.envs:
            return self
        trained = {rewards: spec.name for spec in specs if (rewards := rewards_of(spec))}
        if len(trained) > 1:
            each = " and ".join(f"{name} with {rewards}" for rewards, name in trained.items())
            raise KitError(
                f"The policies were trained with different rewards: {each}. Choose with --rewards."
            )
        return self.replace(rewards=next(iter(trained), None))


class ScoringSettings(PlayingSettings):
    processes: PositiveCount | None = Field(default=None, le=512)
    """How many episodes are played at once. By default one for each core."""
    episode_seconds: PositiveAmount | None = Field(default=None, le=1_000_000)
    """An episode that takes longer counts as failed, and the others go on."""
    resume: bool = False
    """Use the finished episodes of an unfinished evaluation again, even if code of your own played them."""
