"""The installed packages that a bundle needs, found by playing it with no others, and their pins."""

import ast
import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import flatland
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from reinforcement_learning.common.cache import cache_folder
from reinforcement_learning.common.files import atomic_folder
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.formats.manifest import Manifest
from reinforcement_learning.submission.bundle_stage import Failed, Stage


def flatland_folders(version: str, scratch: Path) -> list[str]:
    """What has to come first in `sys.path`, for that version of flatland-rl. It is downloaded once."""
    if version == flatland.__version__:
        return []
    kept, fresh = cache_folder().resolve() / f"flatland-rl-{version}", scratch / "flatland"
    if not (kept / "site-packages" / "flatland").exists():
        logger.info(f"Downloading flatland-rl {version}, to try the bundle on it.")
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", str(fresh / "site-packages")]
        done = subprocess.run([*pip, f"flatland-rl=={version}"], capture_output=True, text=True)
        if done.returncode:
            raise KitError(
                f"Cannot download flatland-rl {version} ({Failed(done.stderr)}). Go online for that."
            )
        with suppress(KitError), atomic_folder(kept) as folder:  # The cache may be read-only.
            shutil.copytree(fresh, folder, dirs_exist_ok=True)
    return [str((fresh if fresh.exists() else kept) / "site-packages")]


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


def packages_that_it_plays_with(
    folder: Path, packages: set[str], rewards: str, env_file: Path | None, needed: list[Path]
) -> set[str]:
    """Play it with only these packages, and without the user's `needed` files. Adds any that it lacks."""
    owners = importlib.metadata.packages_distributions()
    # Without the folders that editable installs have added.
    libraries = [place for place in sys.path if place.startswith(sys.base_prefix) or "-packages" in place]
    logger.info(f"Playing an episode with the bundle, on flatland-rl {flatland.__version__}.")
    with tempfile.TemporaryDirectory(prefix="flatland-kit-trial-") as scratch:
        stage = Stage(folder, Path(scratch), Path(sys.executable), rewards, env_file or 12)
        del stage.variables["NUMBA_CPU_NAME"]  # Or all kernels would be compiled again.
        job: dict[str, Any] = {
            "libraries": libraries,
            "needed": list(map(str, needed)),
            "variables": _without_search(folder),
        }
        while True:
            seen = _with_dependencies({*packages, "flatland-rl"})
            hidden = [name for name, own in owners.items() if seen.isdisjoint(map(canonicalize_name, own))]
            try:
                stage.run("play", "replay", hidden_modules=hidden, **job)
                return packages
            except Failed as error:
                missing = re.findall(r"ModuleNotFoundError: (?:import of |No module named ')(\w+)", error.log)
                if not (missing and missing[-1] in hidden):
                    raise KitError(
                        f"The bundle would not play by itself: {error}. It has none of your variables, and "
                        "only the files that it was seen to read. Add others with --include."
                    ) from error
                packages = packages | set(owners[missing[-1]])


def _without_search(folder: Path) -> dict[str, str]:
    """It would take long, and show nothing."""
    is_planner = Manifest.read(folder / Manifest.NAME).policy == "planner"
    rounds = {"FLATLAND_KIT_PLAN_ROUNDS": "0", "FLATLAND_KIT_REPAIR_ROUNDS": "0"} if is_planner else {}
    return rounds | {"FLATLAND_KIT_LOOKAHEAD": ""}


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
