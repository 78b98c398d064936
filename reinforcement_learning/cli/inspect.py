"""Describe a checkpoint, an ONNX file, a run folder, an environment file or a set of them."""

from reinforcement_learning.api.inspecting import InspectSettings, facts_of
from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.errors import printable

PATH = Positional("PATH", "A file, a folder, or a shipped checkpoint's name.")


def main(arguments: list[str]) -> None:
    options, (name,) = parse("inspect", __doc__, InspectSettings, arguments, PATH)
    for title, value in facts_of(name, options.trust_files).items():
        settings = value if isinstance(value, dict) else {}
        print(printable(f"{title:<17} {'' if settings else value}"))
        for setting, chosen in settings.items():
            print(printable(f"  {setting:<30}{chosen}"))
