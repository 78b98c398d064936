"""Loading environment files. They are pickles from strangers, so only known classes may be named."""

import hashlib
import io
import lzma
import pickle
import re
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import msgpack.fallback
import msgpack_numpy
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError, first_line, logger
from reinforcement_learning.stock import internals
from reinforcement_learning.stock.reader import check_times

MOST_CITIES = 2_500
MOST_TRAINS = 10_000
LONGEST_SIDE = 1_000
MOST_BYTES = 10**9
MOST_TRAIN_CELLS = 125_000_000  # flatland-rl keeps 32 bytes for each train and cell.
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_ENV_SUFFIXES = (".pkl", ".mpk")
_STEP_UTILS = "flatland.envs.step_utils"
_EFFECTS = "flatland.envs.malfunction_effects_generators"
_ALLOWED = {
    "flatland.envs.agent_utils.Agent",
    "flatland.envs.malfunction_generators.MalfunctionProcessData",
    "flatland.envs.rail_trainrun_data_structures.Waypoint",
    "flatland.envs.rail_env.RailEnvActions",
    "flatland.envs.rail_env_action.RailEnvActions",
    f"{_STEP_UTILS}.action_saver.ActionSaver",
    f"{_STEP_UTILS}.malfunction_handler.MalfunctionHandler",
    f"{_STEP_UTILS}.speed_counter.SpeedCounter",
    f"{_STEP_UTILS}.state_machine.TrainStateMachine",
    f"{_STEP_UTILS}.states.StateTransitionSignals",
    f"{_STEP_UTILS}.states.TrainState",
    *(
        f"flatland.envs.stations_links.{name}"
        for name in ("Fibre", "Gate", "Link", "Pin", "Station", "StationsLinks", "StoppingPoint")
    ),
    "flatland.core.grid.grid4.Grid4TransitionsEnum",
    "flatland.utils.ordered_set.OrderedSet",
    "fractions.Fraction",
    "builtins.set",
    "__builtin__.set",  # Pickle protocol 2 spells it so, and encodes bytes as text.
    "_codecs.encode",
    "collections.OrderedDict",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    # Not unpickled, but imported by flatland-rl from their names in the effects generator's state.
    "flatland.core.effects_generator.EffectsGenerator",
    "flatland.core.effects_generator.MultiEffectsGeneratorWrapped",
    "flatland.envs.record_steps_effects_generator.RecordStepsEffectsGenerator",
    f"{_EFFECTS}.MalfunctionEffectsGenerator",
    f"{_EFFECTS}.IntermediateStopMalfunctionEffectsGenerator",
    f"{_EFFECTS}.ConditionalMalfunctionEffectsGenerator",
    f"{_EFFECTS}.on_map_state_condition",
    "reinforcement_learning.stock.scripted.ScriptedBreakdowns",
}
# Old files are msgpack, whatever their name. A pickle may begin with 0x80, which is msgpack's empty map.
_MSGPACK_MAP = re.compile(rb"[\x81-\x8f\xde]")
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip file, whose name must end with .zip, or a checkpoint, which is a POLICY",
    b"\x1f\x8b": "compressed with gzip. Unpack it, or end a tar file's name with .tar.gz",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    b"Rar!": "a RAR archive. Unpack it",
    b"version https://git-lfs": "only a pointer of Git LFS. Fetch the file with git lfs pull",
    b"<": "a web page or XML. Download the raw file",
}
_TOO_OLD = "flatland.envs.agent_utils.RailAgentStatus"


class NotAnEnvironment(KitError):
    """A well-formed file that holds something else."""


class EnvFile(NamedTuple):
    path: Path
    member: str = ""  # Its name inside an archive.
    trusted: bool = False
    content: bytes | None = None

    def __reduce__(self) -> tuple:
        """It takes its content along, so that a worker on another machine needs no shared disk."""
        return EnvFile, (self.path, self.member, self.trusted, self._bytes())

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    def open(self, rewards: Any = None) -> RailEnv:
        """The environment as flatland-rl's trajectory runner loads it: with no reset."""
        contents = self.read_environment()

        class Persister(RailEnvPersister):
            @classmethod
            def load_env_dict(cls, filename: str, load_from_package: Any = None) -> dict:
                return contents

        internals.forget_other_maps()
        try:
            env, _ = Persister.load_new(str(self), rewards=rewards)
            if contents.get("np_random_state") is None:
                internals.seed(env, 0)  # Or its malfunctions would differ from run to run.
            if internals.step_limit(env) is None:
                _reset_old_file(env)
        except (KitError, MemoryError):
            raise
        except Exception as error:
            raise KitError(f"flatland-rl cannot load {self} ({first_line(error)}). Save it anew.") from error
        check_times(env, str(self))
        for agent in env.agents:
            cell = agent.initial_configuration[0]
            on_track = env.rail.check_bounds(cell) and env.rail.grid[cell]
            if not on_track or agent.speed_counter.max_speed == 0:
                raise KitError(
                    f"{self}: train {agent.handle} starts off the track, or has no speed. Mend the file."
                )
        return env

    def read_environment(self) -> dict:
        contents = self.read()
        if isinstance(contents, RailEnv):
            raise self._whole_object()
        if not isinstance(contents, dict) or "grid" not in contents:
            raise NotAnEnvironment(f"{self} holds no Flatland environment. Use RailEnvPersister.save.")
        try:
            trains = len(contents.get("agents") or contents.get("agents_static") or ())
            side = max(len(contents["grid"]), len(contents["grid"][0]))
        except (TypeError, IndexError) as error:
            raise KitError(f"{self} has a damaged map or list of trains. Save it anew.") from error
        if not 0 < trains <= MOST_TRAINS or side > LONGEST_SIDE:
            raise KitError(
                f"{self} has {trains} trains and a side of {side} cells. "
                f"The kit takes 1 to {MOST_TRAINS:,} trains, and sides up to {LONGEST_SIDE:,}."
            )
        check_stock_memory(str(self), trains, len(contents["grid"]) * len(contents["grid"][0]))
        for name in _names_in(contents.get("effects_generator")):
            self._permit(name)
        return contents

    def read(self) -> Any:
        data = self._bytes()
        self._refuse_other_kinds(data)
        permit = self._permit

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                permit(f"{module}.{name}")
                return super().find_class(module, name)

        def decode_array(item: dict) -> Any:
            # msgpack-numpy would unpickle an array of objects.
            if item.get(b"kind") == b"O":
                permit("numpy.object_")
            return msgpack_numpy.decode(item)

        try:
            if not _MSGPACK_MAP.match(data):
                return Unpickler(io.BytesIO(data)).load()
            return msgpack.fallback.unpackb(data, use_list=False, raw=False, object_hook=decode_array)
        except KitError:
            raise
        except Exception as error:
            raise KitError(
                f"{self} is empty, cut short or no environment file ({first_line(error)}). Copy it again."
            ) from error

    def _refuse_other_kinds(self, data: bytes) -> None:
        """Files that are whole, and no use here."""
        if re.match(rb"(\xef\xbb\xbf)?\s*[{\[]", data):
            raise KitError(
                f"{self} is JSON, as a drawn scenario is. Turn it into a .pkl file with the scenario "
                "generator of flatland-scenarios."
            )
        for start, kind in _OTHER_KINDS.items():
            if data.startswith(start):
                raise KitError(f"{self} is {kind}.")

    def _whole_object(self) -> KitError:
        return KitError(
            f"{self} is a pickled RailEnv object. Unpickle it, and save it with RailEnvPersister.save."
        )

    def digest(self) -> str:
        return hashlib.sha256(self._bytes()).hexdigest()

    def _bytes(self) -> bytes:
        if self.content is not None:
            return self.content
        try:
            if not self.member:
                _check_size(self.path, self.path.stat().st_size)
                return self.path.read_bytes()
            with zipfile.ZipFile(self.path) as archive:
                return archive.read(self.member)
        except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise KitError(f"Cannot read {self} ({first_line(error)}). Copy it again.") from error

    def _permit(self, name: str) -> None:
        if name == "flatland.envs.rail_env.RailEnv":
            raise self._whole_object()
        if name == _TOO_OLD:
            raise KitError(
                f"{self} is a file of Flatland 2, whose rules differ. The kit plays Flatland 3 and 4. Use "
                "--suite, or a file that one of those has saved."
            )
        if name not in _ALLOWED and not self.trusted:
            raise KitError(f"{self} wants to run {name!r}. If you trust its author, pass --trust-files True.")


def find_env_files(path: Path, trusted: bool = False) -> list[EnvFile]:
    """The environments in a file, an archive, or a folder with its subfolders, in natural order."""
    if not path.exists():
        raise KitError(f"{path} does not exist. Give an environment file, a folder, a zip or a metadata.csv.")
    if path.is_file() and not path.name.lower().endswith(ARCHIVES):
        return [EnvFile(path, trusted=trusted)]
    found = []
    for candidate in sorted(_candidates(path, trusted), key=lambda file: _natural_order(str(file))):
        try:
            candidate.read_environment()
            found.append(candidate)
        except NotAnEnvironment:
            logger.warning(f"Skipping {candidate}: it holds no environment.")
    if not found:
        raise KitError(f"{path} holds no environment files (.pkl or .mpk). Check the path.")
    return found


def _candidates(path: Path, trusted: bool) -> Iterator[EnvFile]:
    if path.is_dir():
        for inner in filter(Path.is_file, path.rglob("*")):
            name = inner.relative_to(path).as_posix()
            if _has_suffix(name, *_ENV_SUFFIXES):
                yield EnvFile(inner, trusted=trusted)
            elif _has_suffix(name, *ARCHIVES):
                yield from _candidates(inner, trusted)
    elif path.suffix.lower() == ".zip":
        yield from _zip_members(path, trusted)
    else:
        yield from _tar_members(path, trusted)


def _tar_members(path: Path, trusted: bool) -> Iterator[EnvFile]:
    """With their contents, as a tar file can be read only from its start."""
    try:
        with tarfile.open(path) as archive:
            size = 0
            for member in archive:
                _check_size(path, size := size + member.size)
                name = PurePosixPath(member.name.lstrip("/")).as_posix()
                file = member.isfile() and _has_suffix(name, *_ENV_SUFFIXES) and archive.extractfile(member)
                if file:
                    yield EnvFile(path, name, trusted, file.read())
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise KitError(f"{path} is empty, cut short or no tar file. Copy it again.") from error


def _zip_members(path: Path, trusted: bool) -> Iterator[EnvFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile as error:
        raise KitError(f"{path} is empty, cut short or no zip file. Copy it again.") from error
    _check_size(path, sum(member.file_size for member in members))
    for member in members:
        if _has_suffix(member.filename, *_ENV_SUFFIXES):
            yield EnvFile(path, member.filename, trusted)


def _has_suffix(name: str, *suffixes: str) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(name).parts)
    return name.lower().endswith(suffixes) and not hidden


def _natural_order(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def check_stock_memory(name: str, trains: int, cells: int) -> None:
    if trains * cells > MOST_TRAIN_CELLS:
        raise KitError(
            f"{name} has {trains:,} trains on {cells:,} cells, for which flatland-rl needs "
            f"{32 * trains * cells / 1e9:.1f} GB. Keep trains times cells to {MOST_TRAIN_CELLS:,}."
        )


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise KitError(f"{path} holds {size / 1e9:.1f} GB, and the limit is 1 GB. Split it.")


def _names_in(state: Any) -> Iterator[str]:
    """Every class and function that flatland-rl would import for an effects generator's state."""
    if isinstance(state, dict):
        if "cls" in state:
            yield str(state["cls"])
        if state.get("condition") is not None:
            yield str(state["condition"])
        if state.get("condition_cls") is not None or state.get("condition_pkg") is not None:
            yield f"{state.get('condition_pkg')}.{state.get('condition_cls')}"
        if str(state.get("cls")).endswith(".ConditionalMalfunctionEffectsGenerator"):
            yield from map(str, state.get("specs", {}).get("args", ())[5:])  # The condition, by position.
        state = list(state.values())
    if isinstance(state, list | tuple):
        for inner in state:
            yield from _names_in(inner)


def _reset_old_file(env: RailEnv) -> None:
    """The oldest files get a step limit only from a reset, which forgets level-free crossings."""
    crossings = env.resource_map
    with warnings.catch_warnings(action="ignore"):
        env.reset()
    env.resource_map = crossings
