"""What the name of a POLICY stands for: something built in, a file, or a class."""

from pathlib import Path

from reinforcement_learning.errors import KitError

BUILT_IN = {
    "planner": "reinforcement_learning.policies.planner:Planner",
    "shortest-path": "reinforcement_learning.policies.baselines:ShortestPathPolicy",
    "first-come": "reinforcement_learning.policies.baselines:FirstComePolicy",
    "random": "reinforcement_learning.policies.baselines:RandomPolicy",
}


def shipped_folder() -> Path:
    """Inside the package when it is installed from a wheel, and beside it in a clone."""
    package = Path(__file__).parent.parent
    return package / "checkpoints" if (package / "checkpoints").is_dir() else package.parent / "checkpoints"


SHIPPED = tuple(sorted(path.stem for path in shipped_folder().glob("*.pt")))


def checkpoint_path(name: str) -> Path | None:
    """None for a built-in name or a class. A run folder means its best checkpoint."""
    path = Path(name)
    if name in BUILT_IN or ".py:" in name:
        return None
    if name in SHIPPED:
        if (path / "config.toml").exists():
            shipped = shipped_folder() / f"{name}.pt"
            raise KitError(
                f"{name} is both a run folder here and a shipped checkpoint. Write ./{name} or {shipped}."
            )
        return shipped_folder() / f"{name}.pt"
    if path.is_dir() and (path / "config.toml").exists():
        return path / "best.pt"
    if path.is_file():
        return path
    looks_like_a_file = "/" in name or "\\" in name or (bool(path.suffix) and ":" not in name)
    return path if looks_like_a_file else None


def starting_checkpoint(name: str | None) -> Path | None:
    """What --load-policy names."""
    if name is None:
        return None
    if path := checkpoint_path(name):
        return path
    shipped = ", ".join(SHIPPED)
    raise KitError(f"--load-policy {name} is no checkpoint. Give a file, a run folder, or one of {shipped}.")
