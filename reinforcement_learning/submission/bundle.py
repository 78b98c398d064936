"""Writing a self-contained submission for any POLICY."""

import ast
import importlib.metadata
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from string import Template

from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.per_train import unwrapped
from reinforcement_learning.policies.choice import PolicyChoice, variable_for
from reinforcement_learning.policies.names import checkpoint_path
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.resolve import code_names, player_for, share_out_flags
from reinforcement_learning.stock.versions import SIMULATED_VERSIONS
from reinforcement_learning.storage import atomic_folder
from reinforcement_learning.submission.bundle_check import reward_class
from reinforcement_learning.submission.platforms import Target
from reinforcement_learning.user_code import MODULE_NAMES, module_of
from reinforcement_learning.user_files import data_files, module_files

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


def write_bundle(choice: PolicyChoice, out: Path, target: Target) -> None:
    if target.flatland not in SIMULATED_VERSIONS:
        raise KitError(
            f"flatland-rl {target.flatland} is not supported. Choose {' or '.join(SIMULATED_VERSIONS)}."
        )
    with atomic_folder(out) as folder:
        known_modules = set(sys.modules)
        with data_files() as opened:
            player = player_for(*share_out_flags([choice]))
            player.warm_up()  # Shows that it plays, and makes it import and read all that it needs.
        sources = module_files((set(sys.modules) - known_modules) | _class_modules(player))
        _fill(folder, choice, player, sources, target)
        if sources:
            checkpoint = checkpoint_path(choice.name)
            _copy_data(
                [path for path in opened if not (checkpoint and path.samefile(checkpoint))], sources, folder
            )


def _copy_data(paths: list[Path], sources: dict[Path, Path], folder: Path) -> None:
    """Each goes where the code will look for it: beside a module, or under the working folder."""
    roots = {source.parents[len(inner.parts) - 1] for inner, source in sources.items()} | {Path.cwd()}
    for path in paths:
        places = [folder / path.relative_to(root) for root in roots if path.is_relative_to(root)]
        if not places:
            notify(f"Warning: the policy reads {path}, which the bundle will lack. Move it beside the code.")
        for place in places:
            if place.exists():
                raise KitError(f"The bundle has a {place.name} of its own. Rename {path}.")
            _copy(path, place)


def _fill(
    folder: Path, choice: PolicyChoice, player: Player, user_files: dict[Path, Path], target: Target
) -> None:
    for source in _PACKAGE.rglob("*.py"):
        inner = source.relative_to(_PACKAGE)
        if not any(Path(part).match(pattern) for part in inner.parts for pattern in _NOT_FOR_PLAYING):
            _copy(source, folder / _PACKAGE.name / inner)

    packages = {"numba", "llvmlite", "numpy", "pydantic", "charset-normalizer"} | _packages_needed(
        user_files, _class_modules(player)
    )
    policy_name = choice.name
    if path := checkpoint_path(choice.name):
        exported = isinstance(player.policy, OnnxPolicy)
        policy_name = "policy.onnx" if exported else "policy.pt"
        packages.add("onnxruntime" if exported else "torch")
        if isinstance(player.policy, OnnxPolicy):
            _copy(path, folder / policy_name)
            trained_with = player.policy.description.flatland, player.policy.description.rewards
        else:
            from reinforcement_learning.formats.checkpoint import Checkpoint  # It imports torch.

            checkpoint = Checkpoint.read(path)
            checkpoint.observation, checkpoint.training = player.builder.layout(), None
            checkpoint.write(folder / policy_name)
            trained_with = checkpoint.flatland, checkpoint.config.get("rewards")
        _warn_of_mismatch(choice.name, *trained_with, target)
    elif any(kind.__name__ == "Learner" for kind in type(unwrapped(player.policy)).__mro__):
        packages.add("torch")

    versions = {name: importlib.metadata.version(name).partition("+")[0] for name in sorted(packages)}
    versions["flatland-rl"] = target.flatland
    (folder / "requirements.txt").write_text(
        "".join(f"{name}=={version}\n" for name, version in versions.items())
    )
    settings = {
        variable_for(name): str(value)
        for name, value in vars(choice).items()
        if value is not None and name not in ("name", "device")
    }
    values = {
        "policy": f"str(HERE / {policy_name!r})" if path else repr(policy_name),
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


def _write_templates(templates: Iterable[Path], root: Path, folder: Path, values: dict[str, str]) -> None:
    for template in templates:
        path = folder / template.relative_to(root).with_suffix("").as_posix().replace("dot-", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(template.read_text()).substitute(values), encoding="utf-8", newline="\n")


def _warn_of_mismatch(name: str, flatland: str | None, rewards: str | None, target: Target) -> None:
    if flatland != target.flatland:
        origin = f"was trained on flatland-rl {flatland}" if flatland else "does not say its flatland-rl"
        notify(
            f"Warning: {name} {origin}, and will run on {target.flatland}. Under the ECML rewards, 4.2.6 "
            f"charges for every halt, and 4.3.0 does not. To train there: "
            f"make train FLATLAND={target.flatland}"
        )
    if rewards and target.rewards and rewards != target.rewards:
        notify(f"Warning: {name} was trained with the {rewards} rewards, not the {target.rewards} ones.")


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)  # Not its permissions: the kit may be installed read-only.


def _class_modules(player: Player) -> set[str]:
    return {module_of(name) for name in code_names(player.policy, player.builder)}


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
