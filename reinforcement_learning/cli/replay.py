"""Play one episode, and write it as a page, a clip or a table of times."""

from reinforcement_learning.api.replaying import ReplaySettings, run_replay
from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.results import ENGINE_PLACES, rules_text, score_text
from reinforcement_learning.policies.spec import parse_policy

POLICY = Positional(
    "POLICY",
    "planner, shortest-path, random, a shipped checkpoint's name, a file, a run folder, or module:Class.",
)


def main(arguments: list[str]) -> None:
    options, (name,) = parse("replay", __doc__, ReplaySettings, arguments, POLICY)
    if not options.out:
        raise KitError("--out is missing. See --help.")
    recording = run_replay(parse_policy(name, options), options)
    result = recording.result
    stops = "" if result.stops_served is None else f"stops served {result.stops_served:.0%}, "
    print(
        f"Wrote {options.out}: {result.episode}, score {score_text([result])}, arrived {result.arrived:.0%}, "
        f"{stops}{ENGINE_PLACES[recording.engine]}, {rules_text(recording.rewards)}."
    )
