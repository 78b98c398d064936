from dataclasses import dataclass
from pathlib import Path

import tyro

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.evaluation.engine_choice import choose_engines
from reinforcement_learning.evaluation.flags import PlayingFlags
from reinforcement_learning.evaluation.recording import record
from reinforcement_learning.evaluation.replay_clip import replay_clip
from reinforcement_learning.evaluation.replay_page import replay_page
from reinforcement_learning.evaluation.summary import ENGINE_PLACES
from reinforcement_learning.parallel import Helpers
from reinforcement_learning.policies.resolve import player_for, share_out_flags
from reinforcement_learning.storage import atomic_writer, check_writable


@dataclass(kw_only=True)
class Options(PlayingFlags):
    """Play one episode, and write it as a page or a clip."""

    policy: tyro.conf.Positional[str]
    """planner, shortest-path, random, a shipped checkpoint's name, a file, a run folder, or module:Class."""
    out: Path
    """A file that ends in .html or .gif."""
    episode: str | None = None
    """Its name in an evaluation, such as Test_3/Level_2. By default the first of those chosen."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "replay", arguments)
    kind = options.out.suffix.lower()
    if kind not in (".html", ".gif"):
        raise KitError(f"Cannot tell what to write to {options.out}. End its name with .html or .gif.")
    check_writable(options.out)
    if options.levels and not options.episode:
        notify("--levels does nothing here, as a replay is of one episode. Choose that with --episode.")
    case = options.case_named(options.episode) if options.episode else options.cases()[0]
    player = player_for(*share_out_flags([options.choice(options.policy)]))
    (engine,) = choose_engines(
        {options.policy: player}, [case], options.reward_name, options.engine, Helpers(1)
    )[options.policy]
    recording = record(player, engine(options.reward_name), case)
    content = (
        replay_clip(recording)
        if kind == ".gif"
        else replay_page(recording, options.policy).encode(errors="backslashreplace")
    )
    with atomic_writer(options.out) as file:
        file.write(content)
    result = recording.result
    print(
        f"Wrote {options.out}: {result.episode}, score {result.score:.3f}, arrived {result.arrived:.0%}, "
        f"{ENGINE_PLACES[engine.name]}."
    )
