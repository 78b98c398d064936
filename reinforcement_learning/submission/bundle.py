"""Writing a self-contained submission for any POLICY."""

import ast
import filecmp
import os
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from string import Template

import reinforcement_learning as kit
from reinforcement_learning.common.kept_code import names_kernel, pinned, pinned_list, sources_of, write_code
from reinforcement_learning.common.user_code import MODULE_NAMES, data_files, module_files, module_of
from reinforcement_learning.envs.engines import StockEngine
from reinforcement_learning.errors import KitError, first_line, logger
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.manifest import Manifest
from reinforcement_learning.learners.registry import is_learner
from reinforcement_learning.policies.loading import code_names, has_users_code, is_users_code, load
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.shared_flags import share_out_flags
from reinforcement_learning.policies.spec import (
    BundleFolder,
    CheckpointFile,
    OnnxFile,
    PolicyFile,
    PolicySettings,
    PolicySpec,
    parse_policy,
    variable_for,
)
from reinforcement_learning.scenarios.env_files import EnvFile
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, FileSource, Purpose
from reinforcement_learning.scenarios.suites import TRIAL
from reinforcement_learning.submission.bundle_packages import (
    imported_packages,
    packages_that_it_plays_with,
    pin,
)
from reinforcement_learning.submission.bundle_stage import reward_class
from reinforcement_learning.submission.entry import FALLBACK_VARIABLE, RULE
from reinforcement_learning.submission.platforms import PLATFORM_VARIABLE, Target

_PACKAGE = Path(__file__).parent.parent
_NEVER_COPIED = ("__pycache__", "checkpoints", "cli", "templates")
_NOT_FOR_PLAYING = ("api", "training", "evaluation", "bundle*.py")
_HIDDEN_TEXTS = (".dockerignore", ".gitignore", ".github")
_TEMPLATES = Path(__file__).parent / "templates"
# The runner takes these last, so the platform's own rewards win, however it gives them.
_REWARDS = "ENV REWARDS_PKG=flatland.envs.rewards REWARDS_CLS={}\n"
_CPU_TORCH = "RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch=={}\n"


def fill_bundle(
    folder: Path, name: str, settings: PolicySettings, target: Target, include: list[Path], envs: Path | None
) -> None:
    """In a process that has the pinned flatland-rl, and has not yet imported the user's code."""
    env_file = EnvFile(envs, trusted=settings.trust_files) if envs else None
    if env_file:  # The official runner would unpickle anything.
        env_file.read_environment()
    known_modules = set(sys.modules)
    with data_files() as opened:  # Playing makes it import and read all that it needs.
        case = env_file and (FileSource(env_file, "trial", "trial"), EpisodeKey(Purpose.EVALUATION, 0))
        (spec,) = share_out_flags([parse_policy(name, settings)], case)
        if isinstance(spec, BundleFolder):
            raise KitError(f"{name} is a bundle already. Give the POLICY that it was made from.")
        player = load(spec)
        _play_once(spec, player, case or TRIAL)
    modules = (set(sys.modules) - known_modules) | _class_modules(player)
    sources = module_files(modules) if any(map(is_users_code, _class_names(player))) else {}
    ours = {path.resolve() for path in (getattr(spec, "path", None), envs) if path}
    data = [path for path in opened if path not in ours] if sources else []
    is_name_taken = any(inner.parts[0] in ("submission", "submission.py") for inner in sources)
    entry = "kit_submission" if is_name_taken else "submission"

    description = _describe(spec, player, _copy_policy(spec, player, folder, target), target)
    write_code(folder / "code", description.code)
    _copy_kit(folder, [*sources.values(), *(folder / "code").rglob("*.py")])
    description.write(folder)
    _write_texts(folder, entry, {}, target)
    for inner, source in sources.items():
        _copy_users(source, folder / inner)
    roots = {source.parents[len(inner.parts) - 1] for inner, source in sources.items()} | {Path.cwd()}
    copied = _copy_data(data, [file for path in include for file in _files_in(path)], roots, folder)
    replace(description, data=[own.as_posix() for own in copied if own.suffix != ".py"]).write(folder)

    packages = _packages_of(spec, player, sources)
    packages = packages_that_it_plays_with(folder, packages, target.rewards or "default", envs, data)
    _write_texts(folder, entry, pin(packages, target.flatland, folder), target)
    _write_ignore_files(folder, copied)


def _describe(spec: PolicySpec, player: Player, policy: str, target: Target) -> Manifest:
    flags = {
        name: own for name, own in spec.settings.plain().items() if name not in ("device", "trust_files")
    }
    code = {name: pinned_list(flags[name]) for name in ("observation", "features", "mask") if name in flags}
    names = [policy, *_in_use(spec, player), *(own for text in code.values() for own in text.split(","))]
    variables = {FALLBACK_VARIABLE: RULE, PLATFORM_VARIABLE: ""}
    if platform := target.platform:
        variables[PLATFORM_VARIABLE] = platform.name
        variables |= {variable_for(limit): str(value) for limit, value in target.given_limits.items()}
    kept = list(sources_of(names))
    return Manifest(policy, flags | code, target.flatland, target.rewards, variables, MODULE_NAMES, kept, [])


def _play_once(spec: PolicySpec, player: Player, case: Case) -> None:
    if not has_users_code(player):
        player.warm_up()
        return
    try:
        player.play([case], "default", StockEngine)
    except Exception as error:
        raise KitError(
            f"{spec.name} fails in a trial episode ({first_line(error)}). Mend that, or name a scenario "
            "that it can play with --envs."
        ) from error


def _files_in(path: Path) -> list[Path]:
    """Without the hidden ones in a folder, or links to such."""
    if not path.exists():
        raise KitError(f"{path} does not exist. Check --include.")
    path = Path(os.path.abspath(path))
    if path.is_file():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    visible = (file for file in files if not _is_hidden(file, {path}))
    return [file for file in visible if not _is_hidden(file.resolve(), {path.resolve()})]


def _is_hidden(path: Path, roots: set[Path]) -> bool:
    """As seen from the nearest of those folders. They may lie in a hidden one themselves."""
    inner = [path.relative_to(root).parts for root in roots if path.is_relative_to(root)]
    return any(part.startswith(".") for part in min(inner, key=len, default=path.parts))


def _copy_data(read: list[Path], included: list[Path], roots: set[Path], folder: Path) -> list[Path]:
    """Each goes where the code will look for it: beside a module, or under the working folder.

    What was read elsewhere may be a library's cache. If the policy needs it, the trial shows that.
    """
    copied, wanted = [], {file.resolve() for file in included}
    for path in [*read, *included]:
        places = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
        is_wanted, is_hidden = path.resolve() in wanted, _is_hidden(path, roots)
        if is_wanted and not places:
            raise KitError(f"{path} is outside the policy's folder. Move it beside the code.")
        if not is_wanted and is_hidden and places:
            logger.warning(
                f"Leaving out {path}: it is hidden, and may hold secrets. --include would take it."
            )
            continue
        if not (places or is_hidden):
            logger.warning(f"Leaving out {path}: it is outside the policy's folder.")
        for place in places:
            _copy_users(path, folder / place)
        copied += places
    return list(dict.fromkeys(copied))


def _write_ignore_files(folder: Path, users_files: list[Path]) -> None:
    """Only the bundle's own files reach the image, and a hidden file reaches git only if it was included."""
    files = {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
    hidden = {part for file in users_files for part in (file, *file.parents) if part.name.startswith(".")}
    for name, left_out, kept in (
        (".dockerignore", ["*"], {file for file in files if file.parts[0] != ".github"}),
        (".gitignore", ["**/.*", "**/__pycache__"], hidden | set(map(Path, _HIDDEN_TEXTS))),
    ):
        if (folder / name).exists():
            raise KitError(f"The bundle has a {name} of its own. Leave yours out of --include.")
        lines = left_out + ["!/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path.as_posix()) for path in sorted(kept)]
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def _copy_users(source: Path, place: Path) -> None:
    if place.exists() and not filecmp.cmp(source, place, shallow=False):
        raise KitError(f"The bundle has a {place.name} of its own. Rename {source}.")
    _copy(source, place)


def _packages_of(spec: PolicySpec, player: Player, sources: dict[Path, Path]) -> set[str]:
    packages = {"numba", "llvmlite", "numpy", "pandas", "psutil", "pydantic", "charset-normalizer"}
    if isinstance(spec, OnnxFile):
        packages.add("onnxruntime")
    elif isinstance(spec, CheckpointFile) or is_learner(player.policy):
        packages.add("torch")
    return packages | imported_packages(sources, _class_modules(player))


def _write_texts(folder: Path, entry: str, versions: dict[str, str], target: Target) -> None:
    """`entry` is the module with the entry classes."""
    requirements = "".join(f"{name}=={version}\n" for name, version in versions.items())
    (folder / "requirements.txt").write_text(requirements)
    values = {
        "entry": entry,
        "flatland": target.flatland,
        "rewards": _REWARDS.format(reward_class(target.rewards)) if target.rewards else "",
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "cpu_torch": _CPU_TORCH.format(versions["torch"]) if "torch" in versions else "",
    }
    templates = {path: path.name for path in _TEMPLATES.glob("*.template")}
    if platform := target.platform:
        values |= {"title": platform.title, "notes": " ".join(target.notes())}
        own = _TEMPLATES / "platform"
        templates |= {path: path.relative_to(own).as_posix() for path in own.rglob("*.template")}
    for template, name in templates.items():
        path = folder / name.removesuffix(".template").replace("dot-", ".").replace("submission", entry)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(template.read_text()).substitute(values), encoding="utf-8", newline="\n")


def _copy_kit(folder: Path, users_sources: Iterable[Path]) -> None:
    """Without what trains, unless the user's code imports that too, as a file that does both will."""
    imported = [
        alias.name
        for source in users_sources
        for node in ast.parse(source.read_bytes()).body
        if isinstance(node, ast.ImportFrom) and node.module == kit.__name__
        for alias in node.names
    ]
    homes = {getattr(getattr(kit, name, None), "__module__", "").partition(".")[2] for name in imported}
    needs_all = "*" in imported or any(home.startswith(_NOT_FOR_PLAYING) for home in homes)
    left_out = _NEVER_COPIED if needs_all else _NEVER_COPIED + _NOT_FOR_PLAYING
    for source in _PACKAGE.rglob("*.py"):
        inner = source.relative_to(_PACKAGE)
        if not any(Path(part).match(pattern) for part in inner.parts for pattern in left_out):
            _copy(source, folder / _PACKAGE.name / inner)


def _copy_policy(spec: PolicySpec, player: Player, folder: Path, target: Target) -> str:
    """Returns its name there."""
    if not isinstance(spec, PolicyFile):
        return pinned(spec.name)
    if isinstance(player.policy, OnnxPolicy):
        description = player.policy.description
        _warn_of_mismatch(spec.name, description.flatland, description.rewards, target)
        _copy(spec.path, folder / "policy.onnx")
        return "policy.onnx"
    checkpoint = Checkpoint.read(spec.path)
    _warn_of_mismatch(spec.name, checkpoint.flatland, checkpoint.config.get("rewards"), target)
    replace(checkpoint, layout=player.builder.layout(), training=None).write(folder / "policy.pt")
    return "policy.pt"


def _warn_of_mismatch(name: str, flatland: str | None, rewards: str | None, target: Target) -> None:
    if flatland != target.flatland and target.rewards != "default":  # Those are the same in both.
        origin = f"was trained on flatland-rl {flatland}" if flatland else "does not say its flatland-rl"
        logger.warning(
            f"Warning: {name} {origin}, and will run on {target.flatland}. Under the ECML rewards, 4.2.6 "
            f"charges for every halt, and 4.3.0 does not. To train there: "
            f"make train FLATLAND={target.flatland}"
        )
    if rewards and target.rewards and rewards != target.rewards:
        logger.warning(
            f"Warning: {name} was trained with the {rewards} rewards, not the {target.rewards} ones."
        )


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)  # Not its permissions: the kit may be installed read-only.


def _in_use(spec: PolicySpec, player: Player) -> list[str]:
    stored = [Checkpoint.read(spec.path).algorithm] if isinstance(spec, CheckpointFile) else []
    return [*stored, *code_names(player)]


def _class_names(player: Player) -> list[str]:
    """A kernel needs nothing but its copy."""
    return [name for name in code_names(player) if not names_kernel(name)]


def _class_modules(player: Player) -> set[str]:
    """With the packages that they are in."""
    modules = [module_of(name).split(".") for name in _class_names(player)]
    return {".".join(parts[:length]) for parts in modules for length in range(1, len(parts) + 1)}
