"""The installed packages that a bundle needs, found by playing it with no others, and their pins."""

import ast
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from reinforcement_learning.common.cache import cache_folder
from reinforcement_learning.errors import KitError, logger

_TRIAL = Path(__file__).with_name("bundle_trial.py")


class Trial(NamedTuple):
    """The arguments of `play` in bundle_trial.py, but for the first."""

    entry: str
    hidden_files: list[str]
    env_file: str | None
    steps: int | None


def imported_packages(user_files: dict[Path, Path], class_modules: set[str]) -> set[str]:
    """The installed packages that the user's modules import, or that their classes come from."""
    imported, sources = {name.partition(".")[0] for name in class_modules}, user_files.values()
    for node in (node for source in sources for node in ast.walk(ast.parse(source.read_bytes()))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported.add(node.module.partition(".")[0])
    users_own = {inner.parts[0].removesuffix(".py") for inner in user_files}
    imported -= {"reinforcement_learning", "flatland", *users_own}
    distributions = importlib.metadata.packages_distributions() if imported else {}
    return {package for name in imported for package in distributions.get(name, ())}


def packages_that_it_plays_with(folder: Path, packages: set[str], trial: Trial) -> set[str]:
    """Play it in a process that sees only its folder and these packages. Adds any more that it needs."""
    owners = importlib.metadata.packages_distributions()
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "FLATLAND_KIT"))
    }
    variables |= {"NUMBA_DISABLE_JIT": "1", "FLATLAND_KIT_CACHE": str(cache_folder().absolute())}
    logger.info("Playing an episode with the bundle.")
    while True:
        seen = _with_dependencies({*packages, "flatland-rl"})
        hidden = [name for name, own in owners.items() if seen.isdisjoint(map(canonicalize_name, own))]
        given, command = json.dumps([hidden, *trial]), [sys.executable, "-c", _TRIAL.read_text()]
        done = subprocess.run(command, input=given, cwd=folder, env=variables, capture_output=True, text=True)
        for compiled in list(folder.rglob("__pycache__")):
            shutil.rmtree(compiled)
        if done.returncode == 0:
            return packages
        missing = re.findall(r"ModuleNotFoundError: (?:import of |No module named ')(\w+)", done.stderr)
        if not (missing and missing[-1] in hidden):
            cause = (done.stderr.strip() or "no message").splitlines()[-1]
            raise KitError(f"The bundle would not play by itself: {cause}. Add what it lacks with --include.")
        packages = packages | set(owners[missing[-1]])


def pin(packages: set[str], flatland: str, folder: Path) -> dict[str, str]:
    """By package. One that asks for another flatland-rl is copied into the folder, as pip would refuse it."""
    versions, waiting = {"flatland-rl": flatland}, sorted(packages)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) in versions:
            continue
        needs = _requirements(name)
        of_flatland = [need for need in needs if canonicalize_name(need.name) == "flatland-rl"]
        if any(flatland not in need.specifier for need in of_flatland):
            _copy_package(name, folder)
            waiting += [need.name for need in needs]
        else:
            versions[name] = importlib.metadata.version(name).partition("+")[0]
    for pinned in versions.keys() - {"flatland-rl"}:
        for need in _requirements(pinned):
            version = versions.get(canonicalize_name(need.name))
            if version and not need.specifier.contains(version, prereleases=True):
                raise KitError(
                    f"{pinned} needs {need}, but {version} is installed. Install versions that agree."
                )
    return dict(sorted(versions.items()))


def _copy_package(name: str, folder: Path) -> None:
    """With its licence, but without the metadata that names its requirements."""
    for file in importlib.metadata.files(name) or ():
        if file.suffix in (".so", ".pyd", ".pth"):
            raise KitError(f"{name} needs another flatland-rl, and cannot be copied. Install one that fits.")
        is_metadata, is_licence = file.parts[0].endswith(".dist-info"), "LICENSE" in file.name
        if file.suffix != ".pyc" and ".." not in file.parts and (is_licence or not is_metadata):
            place = folder / (f"{name}-{file.name}" if is_metadata else file)
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(file.read_binary())


def _requirements(name: str) -> list[Requirement]:
    needs = map(Requirement, importlib.metadata.requires(name) or ())
    return [need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]


def _with_dependencies(packages: set[str]) -> set[str]:
    found: set[str] = set()
    waiting = list(packages)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            with suppress(importlib.metadata.PackageNotFoundError):
                waiting += [need.name for need in _requirements(name)]
    return found
