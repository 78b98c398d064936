"""Playing one episode, to watch it or to read its times."""

from pathlib import Path
from typing import Any

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.notebooks import Replay
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.files import write_bytes, write_text
from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.evaluation.engine_choice import choose_engines
from reinforcement_learning.evaluation.recording import Recording, record
from reinforcement_learning.evaluation.replay_clip import replay_clip
from reinforcement_learning.evaluation.replay_page import replay_page
from reinforcement_learning.evaluation.results import csv_text
from reinforcement_learning.evaluation.scoring import report_mask
from reinforcement_learning.evaluation.settings import PlayingSettings
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.shared_flags import share_out_flags
from reinforcement_learning.policies.spec import PolicySpec, parse_policy
from reinforcement_learning.policy import Policy


class ReplaySettings(PlayingSettings):
    out: Path | None = None
    """A page (.html), a clip (.gif), or the planned and actual times of every call (.csv)."""
    episode: str | None = None
    """Its name in an evaluation, such as Test_3/Level_2. By default the first of those chosen."""


@takes(ReplaySettings)
def replay(policy: str | Path | type | Policy, **flags: Any) -> Replay:
    """Play one episode. A notebook shows what this returns as the interactive page."""
    options = ReplaySettings.from_arguments(flags)
    with callers_state_kept():
        recording = run_replay(spec := parse_policy(policy, options), options)
    return Replay(recording.result, recording.calls(), replay_page(recording, spec.name))


def run_replay(spec: PolicySpec, options: ReplaySettings) -> Recording:
    if options.out:
        if (suffix := options.out.suffix.lower()) not in (".html", ".gif", ".csv"):
            raise KitError(f"Cannot tell what to write to {options.out}. End it with .html, .gif or .csv.")
        options.check_outputs(["out"], [spec])
    if options.levels and not options.episode:
        logger.warning(
            "--levels does nothing here, as a replay is of one episode. Choose that with --episode."
        )
    case = options.case_named(options.episode) if options.episode else options.cases()[0]
    player, rewards = load(*share_out_flags([spec], case)), options.with_rewards_of([spec]).reward_name
    (engine,) = choose_engines({spec.name: player}, [case], rewards, options.engine, Helpers(1))[spec.name]
    recording = record(player, case, rewards, engine)
    report_mask(player, [recording.result])
    if options.out and suffix == ".gif":
        write_bytes(options.out, replay_clip(recording))
    elif options.out:
        text = csv_text(recording.calls()) if suffix == ".csv" else replay_page(recording, spec.name)
        write_text(options.out, text)
    return recording
