"""Write the package's __init__.pyi, which editors and type checkers read. Run it when a flag changes."""

import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import reinforcement_learning as kit

STUB = Path(kit.__file__).with_suffix(".pyi")
HEAD = """# Written by `python -m utils.write_stub`, from the settings models. Edit those.
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from flatland.core.env_observation_builder import ObservationBuilder

from reinforcement_learning.api import vector_env as _vector_env
from reinforcement_learning.api.explaining import Explanation
from reinforcement_learning.api.gymnasium_env import FlatlandGymEnv
from reinforcement_learning.api.notebooks import Facts, Replay, Rows
from reinforcement_learning.api.pettingzoo_env import FlatlandParallelEnv
"""


class Source(str):
    """A signature shows it without quotes."""

    __repr__ = str.__str__


def definition(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    parameters = [
        each.replace(annotation=Source(each.annotation)) if isinstance(each.annotation, str) else each
        for each in signature.parameters.values()
    ]
    text = re.sub(r"\b(\w+\.)+", "", str(signature.replace(parameters=parameters)))  # Without modules.
    text = re.sub(r"Optional\[(Literal\[.*?\])\]", r"\1 | None", text)
    return f"def {name}{text}:\n" + textwrap.indent(f'"""{function.__doc__}"""\n', "    ")


def stub_text() -> str:
    imports, definitions = [], ["__version__: str\n"]
    for name in sorted(set(dir(kit)) - {"__version__"}):
        public = getattr(kit, name)
        if name == "VectorEnv":
            constructor = textwrap.indent(definition("__init__", public.__init__), "    ")
            definitions.append(
                f'class {name}(_vector_env.{name}):\n    """{public.__doc__}"""\n{constructor}'
            )
        elif hasattr(public, "__wrapped__"):
            definitions.append(definition(name, public))
        else:
            imports.append(f"from {public.__module__} import {name} as {name}\n")
    text = "".join([HEAD, *imports, *definitions])
    for step in (["check", "--select", "I", "--fix"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--quiet", "--stdin-filename", str(STUB)]
        text = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return text


if __name__ == "__main__":
    STUB.write_text(stub_text(), newline="\n")
