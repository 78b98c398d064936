"""Copies of the user's modules: taking one, and importing it beside today's modules of the same names."""

import ast
import builtins
import importlib.util
import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from reinforcement_learning.common.user_code import is_users_file

Files = dict[str, str]  # Source texts, by their paths from where they are imported.

_PLAIN = (bool, int, float, str, tuple, type(None))
_AS_IMPORTED: dict[int, tuple[Any, str | None]] = {}  # By a module's spec, which reloading renews.


def places_of(name: str) -> list[Path]:
    """Where a module's packages are, and then the module, without importing any. Empty if there is none."""
    places: list[Path] = []
    search: Any = None
    for length in range(1, name.count(".") + 2):
        prefix = ".".join(name.split(".")[:length])
        spec = getattr(sys.modules.get(prefix), "__spec__", None)
        with suppress(ImportError, ValueError, KeyError):
            spec = spec or (
                PathFinder.find_spec(prefix, search) if places else importlib.util.find_spec(prefix)
            )
        if spec is None:
            break
        search = list(spec.submodule_search_locations or ())
        places.append(Path(spec.origin or search[0]).resolve())
    return places


def copy_of(name: str, module: ModuleType) -> Files | None:
    """It, and the user's modules that it imports. None if a file is no longer what Python has imported."""
    files: Files = {}
    waiting, seen = [(name, Path(str(module.__file__)), module)], {name}
    while waiting:
        name, file, loaded = waiting.pop()
        if (
            text := _source_of(loaded, file) if loaded else importlib.util.decode_source(file.read_bytes())
        ) is None:
            return None
        is_package = file.name == "__init__.py"
        files[name.replace(".", "/") + ("/__init__.py" if is_package else ".py")] = text
        for other in {name, *_imported_by(text, name if is_package else name.rpartition(".")[0])}:
            for length, place in enumerate(places_of(other), 1):
                if (
                    (prefix := ".".join(other.split(".")[:length])) not in seen
                    and place.suffix == ".py"
                    and is_users_file(place)
                ):
                    seen.add(prefix)
                    waiting.append((prefix, place, sys.modules.get(prefix)))  # type: ignore[arg-type]
    return files


def _imported_by(text: str, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _source_of(module: ModuleType, file: Path) -> str | None:
    """As it was first seen, so that a sweep goes on while the file is edited."""
    key = module.__spec__ or module
    if id(key) not in _AS_IMPORTED:
        _AS_IMPORTED[id(key)] = key, None
        with suppress(OSError, SyntaxError):
            text = importlib.util.decode_source(file.read_bytes())
            _AS_IMPORTED[id(key)] = key, text if _is_as_imported(module, text) else None
    source = _AS_IMPORTED[id(key)][1]
    return source and source + "".join(_changed_constants(module, ast.parse(source)))


def _is_as_imported(module: ModuleType, text: str) -> bool:
    written = set(map(_essence, with_inner(compile(text, "", "exec", dont_inherit=True))))
    own = (
        code
        for value in vars(module).values()
        for code in _code_in(value)
        if code.co_filename == module.__file__
    )
    # pytest rewrites assertions.
    return all(_essence(code) in written or "@pytest_ar" in code.co_names for code in own)


def _changed_constants(module: ModuleType, tree: ast.Module) -> Iterator[str]:
    """Lines that set them as a sweep has, with `mine.SCALE = 2`. Not those that its own code changes."""
    stores = [node for node in ast.walk(tree) if isinstance(getattr(node, "ctx", None), ast.Store)]
    stored = [getattr(node, "id", None) or getattr(node, "attr", None) for node in stores]
    scopes: list[tuple[str, Any]] = [
        ("", tree),
        *((f"{node.name}.", node) for node in tree.body if isinstance(node, ast.ClassDef)),
    ]
    for prefix, scope in scopes:
        holder = getattr(module, prefix[:-1], None) if prefix else module
        for node in scope.body:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
                now = getattr(holder, "__dict__", {}).get(name, holder)
                with suppress(ValueError, SyntaxError, TypeError):  # It is no literal.
                    if (
                        type(now) in _PLAIN
                        and stored.count(name) == 1
                        and ast.literal_eval(node.value) != ast.literal_eval(repr(now))
                    ):
                        yield f"\n{prefix}{name} = {now!r}\n"


def bytecode_of(value: Any) -> str:
    """What tells two versions of a class or a function apart, where there is no source."""
    return repr([_essence(inner) for code in _code_in(value) for inner in with_inner(code)])


def _code_in(value: Any) -> list[CodeType]:
    members = vars(value).values() if isinstance(value, type) else [value]
    return [own.__code__ for own in members if type(own) is FunctionType]


def with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        yield from with_inner(inner) if isinstance(inner, CodeType) else ()


def _essence(code: CodeType) -> tuple:
    constants = [repr(own) for own in code.co_consts if not isinstance(own, CodeType | frozenset)]
    return code.co_code, code.co_names, *constants


class CopiedModules:
    """They are in `sys.modules` only while they import or unpickle, so several copies play side by side."""

    def __init__(self, files: Files, label: str) -> None:
        self._files, self._label = files, label
        self._tops = {PurePosixPath(path).parts[0].removesuffix(".py") for path in files}
        self._modules: dict[str, ModuleType] = {}
        # They look for their data files where today's modules are.
        self._roots = {top: _root_of(top) for top in self._tops}

    @contextmanager
    def in_place(self) -> Iterator[None]:
        if self in sys.meta_path:
            yield
            return
        todays = self._swap(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = self._swap(todays)

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        taken = {
            name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in self._tops
        }
        sys.modules.update(modules)
        return taken

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        is_package = any(path.startswith(f"{stem}/") for path in self._files)
        if is_package or f"{stem}.py" in self._files:
            return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own kind will do."""

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.replace(".", "/") + ("/__init__.py" if hasattr(module, "__path__") else ".py")
        module.__file__ = str(self._roots[module.__name__.partition(".")[0]] / path)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        run_text(self._files.get(path, ""), f"{self._label}/{path}", vars(module))

    def _import(self, name: str, *arguments: Any, **options: Any) -> Any:
        """Also for an import inside a function."""
        with self.in_place():
            return builtins.__import__(name, *arguments, **options)


def _root_of(top: str) -> Path:
    return next((place.parents[place.name == "__init__.py"] for place in places_of(top)), Path.cwd())


def run_text(text: str, file: str, variables: dict[str, Any]) -> dict[str, Any]:
    """Tracebacks and `@kernel` find its lines under that name."""
    linecache.cache[file] = len(text), None, [f"{line}\n" for line in text.split("\n")], file
    exec(compile(text, file, "exec", dont_inherit=True), variables)
    return variables
