"""Writing a self-contained submission for any POLICY."""

import ast
import importlib.metadata
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from string import Template

from reinforcement_learning.common.files import atomic_folder
from reinforcement_learning.common.user_code import MODULE_NAMES, data_files, module_files, module_of
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.learners.registry import is_learner
from reinforcement_learning.policies.loading import code_names, load
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.spec import (
    CheckpointFile,
    OnnxFile,
    PolicyFile,
    PolicySettings,
    PolicySpec,
    parse_policy,
    share_out_flags,
    variable_for,
)
from reinforcement_learning.stock.versions import SIMULATED_VERSIONS
from reinforcement_learning.submission.bundle_check import reward_class
from reinforcement_learning.submission.platforms import Target

_PACKAGE = Path(__file__).parent.parent
_NOT_FOR_PLAYING = (
    "__pycache__",
    "checkpoints",
    "api",
    "cli",
    "training",
    "evaluation",
    "templates",
    "bundle*.py",
)
_TEMPLATES = Path(__file__).parent / "templates"
_CPU_TORCH = (
    "RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch==${version}\n"
)


def write_bundle(name: str, settings: PolicySettings, out: Path, target: Target) -> None:
    if target.flatland not in SIMULATED_VERSIONS:
        raise KitError(
            f"flatland-rl {target.flatland} is not supported. Choose {' or '.join(SIMULATED_VERSIONS)}."
        )
    with atomic_folder(out) as folder:
        known_modules = set(sys.modules)
        with data_files() as opened:
            spec = parse_policy(name, settings)  # In here, as it imports the user's code.
            player = load(*share_out_flags([spec]))
            player.warm_up()  # Shows that it plays, and makes it import and read all that it needs.
        sources = module_files((set(sys.modules) - known_modules) | _class_modules(player))
        _fill(folder, spec, player, sources, target)
        if sources:
            own = spec.path.resolve() if isinstance(spec, PolicyFile) else None
            _copy_data([path for path in opened if path != own], sources, folder)


def _copy_data(paths: list[Path], sources: dict[Path, Path], folder: Path) -> None:
    """Each goes where the code will look for it: beside a module, or under the working folder."""
    roots = {source.parents[len(inner.parts) - 1] for inner, source in sources.items()} | {Path.cwd()}
    for path in paths:
        places = [folder / path.relative_to(root) for root in roots if path.is_relative_to(root)]
        if not places:
            logger.warning(
                f"Warning: the policy reads {path}, which the bundle will lack. Move it beside the code."
            )
        for place in places:
            if place.exists():
                raise KitError(f"The bundle has a {place.name} of its own. Rename {path}.")
            _copy(path, place)


def _fill(
    folder: Path, spec: PolicySpec, player: Player, user_files: dict[Path, Path], target: Target
) -> None:
    for source in _PACKAGE.rglob("*.py"):
        inner = source.relative_to(_PACKAGE)
        if not any(Path(part).match(pattern) for part in inner.parts for pattern in _NOT_FOR_PLAYING):
            _copy(source, folder / _PACKAGE.name / inner)

    packages = {"numba", "llvmlite", "numpy", "pydantic", "charset-normalizer"} | _packages_needed(
        user_files, _class_modules(player)
    )
    policy = repr(spec.name)
    if isinstance(spec, PolicyFile):
        policy = f"str(HERE / {_copy_policy(spec, player, folder, target)!r})"
    if isinstance(spec, OnnxFile):
        packages.add("onnxruntime")
    elif isinstance(spec, CheckpointFile) or is_learner(player.policy):
        packages.add("torch")

    versions = {name: importlib.metadata.version(name).partition("+")[0] for name in sorted(packages)}
    versions["flatland-rl"] = target.flatland
    (folder / "requirements.txt").write_text(
        "".join(f"{name}=={version}\n" for name, version in versions.items())
    )
    settings = {
        variable_for(name): str(value) for name, value in spec.settings.plain().items() if name != "device"
    }
    values = {
        "policy": policy,
        "settings": "".join(f"os.environ[{name!r}] = {value!r}\n" for name, value in settings.items()),
        "modules": repr(MODULE_NAMES),
        "flatland": target.flatland,
        "rewards": f"ENV REWARDS={reward_class(target.rewards)}\n" if target.rewards else "",
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "cpu_torch": Template(_CPU_TORCH).substitute(version=versions["torch"])
        if "torch" in versions
        else "",
    }
    _write_templates(_TEMPLATES.glob("*.template"), _TEMPLATES, folder, values)
    if target.platform:
        own = _TEMPLATES / target.platform.name
        _write_templates(own.rglob("*.template"), own, folder, values)
    for inner, source in user_files.items():
        if (folder / inner).exists():
            raise KitError(f"The bundle has a {inner} of its own. Rename {source}.")
        _copy(source, folder / inner)


def _copy_policy(spec: PolicyFile, player: Player, folder: Path, target: Target) -> str:
    """Returns its name in the bundle."""
    if isinstance(player.policy, OnnxPolicy):
        description = player.policy.description
        _warn_of_mismatch(spec.name, description.flatland, description.rewards, target)
        _copy(spec.path, folder / "policy.onnx")
        return "policy.onnx"
    checkpoint = Checkpoint.read(spec.path)
    _warn_of_mismatch(spec.name, checkpoint.flatland, checkpoint.config.get("rewards"), target)
    replace(checkpoint, layout=player.builder.layout(), training=None).write(folder / "policy.pt")
    return "policy.pt"


def _write_templates(templates: Iterable[Path], root: Path, folder: Path, values: dict[str, str]) -> None:
    for template in templates:
        path = folder / template.relative_to(root).with_suffix("").as_posix().replace("dot-", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(template.read_text()).substitute(values), encoding="utf-8", newline="\n")


def _warn_of_mismatch(name: str, flatland: str | None, rewards: str | None, target: Target) -> None:
    if flatland != target.flatland:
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


def _class_modules(player: Player) -> set[str]:
    return {module_of(name) for name in code_names(player)}


def _packages_needed(user_files: dict[Path, Path], class_modules: set[str]) -> set[str]:
    """The installed packages that the user's modules import, or that their classes come from."""
    imported, sources = {name.partition(".")[0] for name in class_modules}, user_files.values()
    for node in (node for source in sources for node in ast.walk(ast.parse(source.read_bytes()))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported.add(node.module.partition(".")[0])
    imported -= {_PACKAGE.name, "flatland", *(inner.parts[0].removesuffix(".py") for inner in user_files)}
    distributions = importlib.metadata.packages_distributions() if imported else {}
    return {package for name in imported for package in distributions.get(name, ())}
