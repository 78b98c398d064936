"""Play one episode, and write it as a page or a clip."""

from pathlib import Path

from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.common.files import atomic_writer, check_writable
from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.evaluation.engine_choice import choose_engines
from reinforcement_learning.evaluation.recording import record
from reinforcement_learning.evaluation.replay_clip import replay_clip
from reinforcement_learning.evaluation.replay_page import replay_page
from reinforcement_learning.evaluation.results import ENGINE_PLACES, rules_text, score_text
from reinforcement_learning.evaluation.settings import PlayingSettings
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.spec import parse_policy, share_out_flags

POLICY = Positional(
    "POLICY",
    "planner, shortest-path, random, a shipped checkpoint's name, a file, a run folder, or module:Class.",
)


class Options(PlayingSettings):
    out: Path
    """A file that ends in .html or .gif."""
    episode: str | None = None
    """Its name in an evaluation, such as Test_3/Level_2. By default the first of those chosen."""


def main(arguments: list[str]) -> None:
    options, (name,) = parse("replay", __doc__, Options, arguments, POLICY)
    kind = options.out.suffix.lower()
    if kind not in (".html", ".gif"):
        raise KitError(f"Cannot tell what to write to {options.out}. End its name with .html or .gif.")
    check_writable(options.out)
    if options.levels and not options.episode:
        logger.warning(
            "--levels does nothing here, as a replay is of one episode. Choose that with --episode."
        )
    case = options.case_named(options.episode) if options.episode else options.cases()[0]
    specs = share_out_flags([parse_policy(name, options)])
    player, options = load(*specs), options.with_rewards_of(specs)
    (engine,) = choose_engines({name: player}, [case], options.reward_name, options.engine, Helpers(1))[name]
    recording = record(player, case, options.reward_name, engine)
    content = (
        replay_clip(recording)
        if kind == ".gif"
        else replay_page(recording, name).encode(errors="backslashreplace")
    )
    with atomic_writer(options.out) as file:
        file.write(content)
    result = recording.result
    print(
        f"Wrote {options.out}: {result.episode}, score {score_text([result])}, arrived {result.arrived:.0%}, "
        f"{ENGINE_PLACES[engine.name]}, {rules_text(options.reward_name)}."
    )
