"""Set up .venv, and use it. This is what the Makefile runs, and it needs no `make`.

python make.py train [FLAGS]    train, with any flags of `flatland-kit train`
python make.py test [FLAGS]     run the quick tests, with any flags of pytest
python make.py test-all [FLAGS] run the slow ones too, some of which need large libraries
python make.py lint             check the style and the types
python make.py docs             build the manual as a site, in site/
python make.py install          only set up .venv

With the variable FLATLAND=4.2.6, it uses that flatland-rl, in a virtual environment of its own.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHONS = ("3.12", "3.11")
FLATLAND = os.environ.get("FLATLAND")
VENV = ROOT / (f".venv-{FLATLAND}" if FLATLAND else ".venv")
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
FOR_TESTS = "[bench,dev,onnx,pettingzoo,ray]"
PYTEST = ["pytest", "-n", "2", "--dist", "worksteal"]
# Side by side, they are byte-compiled sooner than by the first command.
FIRST_IMPORTS = (
    "import torch; torch.optim.Adam([torch.zeros(1)])",
    "import reinforcement_learning.envs.training_env, reinforcement_learning.api.training",
)
# By command: the extras that it needs, and the modules that it runs.
COMMANDS = {
    "install": ("", []),
    "train": ("", [["reinforcement_learning", "train"]]),
    "test": (FOR_TESTS, [[*PYTEST, "-m", "not slow", "--ignore", "tests/trainers"]]),
    "test-all": (FOR_TESTS.replace("]", ",trainers]"), [PYTEST]),
    "docs": ("[docs]", [["mkdocs", "build", "--strict"]]),
    "lint": (FOR_TESTS, [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]]),
}


def suitable_python() -> str:
    version = f"{sys.version_info[0]}.{sys.version_info[1]}"
    if version in PYTHONS:
        return sys.executable
    for command in (own for wanted in PYTHONS for own in ([f"python{wanted}"], ["py", f"-{wanted}"])):
        if shutil.which(command[0]):
            found = subprocess.run([*command, "-c", "import sys; print(sys.executable)"], capture_output=True)
            if found.returncode == 0:
                return os.fsdecode(found.stdout.strip())
    sys.exit(
        f"error: This is Python {version}, and flatland-rl needs 3.11 or 3.12. Install Python 3.12 beside "
        "it, from python.org or with `uv python install 3.12`, and try again."
    )


def run(*command: object) -> None:
    process = subprocess.Popen(list(map(str, command)), cwd=ROOT)
    while process.poll() is None:
        with contextlib.suppress(KeyboardInterrupt):  # It has had the signal too, and may be saving a run.
            process.wait()
    if process.returncode:
        sys.exit(process.returncode)


def install(extras: str) -> None:
    """Unless that was done since the dependencies last changed."""
    done = VENV / f"installed{extras}"
    changed = max((ROOT / name).stat().st_mtime for name in ("pyproject.toml", "constraints.txt"))
    if done.exists() and done.stat().st_mtime >= changed:
        return
    config = VENV / "pyvenv.cfg"
    versions = (
        re.findall(r"version\w* = (3\.\d+)", config.read_text(errors="replace")) if config.exists() else []
    )
    if not versions:
        run(suitable_python(), "-m", "venv", VENV)
    elif versions[0] not in PYTHONS:
        sys.exit(f"error: {VENV} has Python {versions[0]}, and flatland-rl needs 3.11 or 3.12. Delete it.")
    # Byte-compiling every file of torch takes longer than downloading it. Importing does only what is used.
    pip = (PYTHON, "-m", "pip", "install", "--no-compile", "--constraint", "constraints.txt")
    run(*pip, "--editable", f".{extras}", f"flatland-rl=={FLATLAND or '4.3.0'}")
    if not versions:  # Further extras find them compiled.
        for process in [subprocess.Popen([PYTHON, "-c", imports], cwd=ROOT) for imports in FIRST_IMPORTS]:
            process.wait()
    done.touch()


def main(command: str = "", *flags: str) -> None:
    if command not in COMMANDS:
        sys.exit(__doc__)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    extras, modules = COMMANDS[command]
    install(extras)
    if len(modules) == 1 and os.name != "nt":  # In this process's place, so that a signal reaches it.
        os.chdir(ROOT)
        os.execv(PYTHON, [str(PYTHON), "-m", *modules[0], *flags])
    for module in modules:
        run(PYTHON, "-m", *module, *flags)


if __name__ == "__main__":
    main(*sys.argv[1:])
