"""Write the manual's reference of flags and of Python names. Run it when a flag or a docstring changes."""

import inspect
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from pydantic_core import PydanticUndefined

import reinforcement_learning as kit
from reinforcement_learning import submission
from reinforcement_learning.cli.flags import PLACEHOLDERS, Positional
from reinforcement_learning.cli.main import COMMANDS
from reinforcement_learning.common.settings import Settings, flag, kind_of, limit_of
from reinforcement_learning.learners.hyperparameters import Hyperparameters, network_settings
from reinforcement_learning.learners.registry import ALGORITHMS, learner_class
from reinforcement_learning.observations.registry import BuilderSettings
from reinforcement_learning.policies.spec import PolicySettings
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.setup import Places

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by `python -m utils.write_reference`, from the source. Edit that. -->"
SHARED: dict[str, type[Settings]] = {
    "Episodes": EpisodeSettings,
    "Observation and control": BuilderSettings,
    "Playing": PolicySettings,
}
# With the attributes in their docstrings, these are the public members of each class.
METHODS = {
    "Policy": "act step save load reset start_episode end_episode start_step end_step clone reseed "
    "set_progress metrics training_state load_training_state act_batch step_batch release_slots "
    "save_replay_buffer load_replay_buffer",
    "DDDQNPolicy": "act step make_network loss_of log test save_replay_buffer load_replay_buffer",
    "PPOAgent": "act step make_network loss_of predict log",
    "PPGAgent": "auxiliary_loss_of",
    "DMCPolicy": "loss_of",
    "BCPolicy": "loss_of",
    "ReplayBuffer": "add sample add_batch sample_batch save load",
    "RouteObservation": "env_actions get_observation_space",
    "Planner": "actions timetable",
    "VectorEnv": "reset step train_steps trains view label_counts copy_episode restore_episode",
}
COMMANDS_HEAD = """# Commands

Run them as `flatland-kit COMMAND`, or as `python -m reinforcement_learning COMMAND`. Each has its own
`--help`. That of `train` shows the defaults for the other flags that you give, because
[some defaults follow the run](../guides/train.md#defaults-that-suit-the-run)."""
PYTHON_HEAD = """# Python names

These names keep working from one release to the next, as do the [commands](commands.md), `run.py` and the
`FLATLAND_KIT_*` variables. Everything else is internal. Import them from `reinforcement_learning`, which
also has `__version__`. `Policy` is in `reinforcement_learning.policy` too. `SubmissionPolicy` and
`SubmissionObservation` are only in `reinforcement_learning.submission`."""


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def with_code_marked(text: str) -> str:
    return re.sub(r"(?<!`)(--[a-z][a-z-]*|module:\w+)", r"`\1`", text)


def flags_table(models: Sequence[type[Settings]], without: Collection[str] = ()) -> str:
    rows = []
    for name, field in (item for model in models for item in model.flags().items() if item[0] not in without):
        kind, limit = kind_of(field), limit_of(field)
        value = (PLACEHOLDERS.get(kind) or "|".join(get_args(kind))).replace("|", ", ")
        default = "required" if field.default is PydanticUndefined else field.default
        numbers = "" if default is None else str(default), f"{limit:,}" if limit else ""
        rows.append([f"`{flag(name)}`", value, with_code_marked(str(field.description)), *numbers])
    return table(["Flag", "Takes", "Meaning", "Default", "At most"], rows)


def command_section(command: str) -> Iterator[str]:
    module = import_module(f"reinforcement_learning.cli.{command}")
    models: list[type[Settings]] = (
        [Places, RunSettings] if command == "train" else [getattr(module, f"{command.title()}Settings")]
    )
    words = [value for value in vars(module).values() if isinstance(value, Positional)]
    usage = "".join(f" {word.name}{'...' * word.many}" for word in words)
    yield f"## `{command}`\n\n`flatland-kit {command}{usage} [options]`"
    yield " ".join([COMMANDS[command], *(f"{word.name}: {with_code_marked(word.help)}" for word in words)])
    shared = {title: model for title, model in SHARED.items() if issubclass(models[-1], model)}
    yield flags_table(models, {name for model in shared.values() for name in model.flags()})
    if titles := [*shared, *(["Learners"] if command == "train" else [])]:
        links = (f"[{title}](#{title.lower().replace(' ', '-')})" for title in titles)
        yield f"It also takes the flags under: {', '.join(links)}."


def commands_page() -> Iterator[str]:
    yield COMMANDS_HEAD
    for command in COMMANDS:
        yield from command_section(command)
    listed: set[str] = set()
    for title, model in SHARED.items():
        yield f"## {title}\n\n{flags_table([model], listed)}"
        listed |= set(model.flags())
    yield "## Learners\n\n[Algorithms](../explanations/algorithms.md) explains them."
    for name in ALGORITHMS:
        yield f"### `--policy {name}`\n\n{flags_table([learner_class(name).config_type])}"
    yield f"### `--network attention`\n\n{flags_table([network_settings('attention', Hyperparameters)])}"


def call_text(name: str, function: Any) -> str:
    """Without types, which an editor shows, and with `...` for the arguments that a table lists."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    own = [each for each in parameters if not isinstance(each.annotation, str)]
    words = [str(each.replace(annotation=each.empty)) for each in own] + ["..."] * (own != parameters)
    return f"`{name}({', '.join(words)})`"


def read_docstring(public: Any) -> tuple[str, list[list[str]]]:
    """Its text, and the rows of its section `Args` or `Attributes`."""
    text, *section = re.split(r"\n\n(?:Args|Attributes):\n", inspect.getdoc(public) or "")
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", "".join(section), re.MULTILINE)
    return text, [[f"`{name}`", with_code_marked(" ".join(meaning.split()))] for name, meaning in entries]


def member_row(owner: type, name: str) -> list[str]:
    member = getattr(owner, name)
    title = f"`{name}`" if isinstance(member, property) else call_text(name, member)
    return [title, " ".join(read_docstring(member)[0].split())]


def name_section(name: str, public: Any) -> Iterator[str]:
    yield f"## `{name}`"
    if name not in ("KitError", "Decisions", "Transitions"):  # Users get these, and do not make them.
        yield call_text(name, public)
    text, rows = read_docstring(public)
    yield text
    is_class = inspect.isclass(public)
    arguments = read_docstring(public.__init__)[1] if is_class else rows
    if name in COMMANDS:
        yield f"Its keyword arguments are [the command's flags](commands.md#{name}), with `_` for `-`."
    elif arguments:
        flags = {f"`{each}`" for each in (*RunSettings.flags(), *PolicySettings.flags())}
        names = ", ".join(title for title, _ in arguments if title in flags)
        yield f"These arguments are as [the flags](commands.md) of the same names: {names}."
        if others := [row for row in arguments if row[0] not in flags]:
            yield table(["Argument", "Meaning"], others)
    if is_class and (rows := rows + [member_row(public, own) for own in METHODS.get(name, "").split()]):
        yield table(["Member", "Meaning"], rows)


def python_page() -> Iterator[str]:
    yield PYTHON_HEAD
    publics = {name: getattr(kit, name) for name in dir(kit) if name != "__version__"}
    publics |= {name: getattr(submission, name) for name in submission.__all__}
    for name in sorted(publics, key=lambda name: (name not in COMMANDS, name[0].isupper(), name)):
        yield from name_section(name, publics[name])


def pages() -> dict[Path, str]:
    parts = {"commands.md": commands_page(), "python.md": python_page()}
    return {FOLDER / name: "\n\n".join([*page, NOTICE]) + "\n" for name, page in parts.items()}


if __name__ == "__main__":
    for path, page_text in pages().items():
        path.write_text(page_text, encoding="utf-8", newline="\n")
