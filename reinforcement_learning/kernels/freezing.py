"""A kernel as a value: the text of a module with its source, its helpers', and all that they read."""

import ast
import builtins
import dis
import enum
import inspect
import linecache
import marshal
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from reinforcement_learning.common.module_copies import with_inner
from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.frozen import compiled

_HEAD = """# A kernel, with the values that it read. flatland-kit wrote this, and notices any change.
from reinforcement_learning.kernels import frozen as _kit
"""
_LIBRARIES = {*sys.stdlib_module_names, "flatland", "numba", "numpy", "reinforcement_learning", "scipy"}
_MOST_LISTED = 200  # Numbers of an array.


def kernel(function: Callable[..., Any]) -> Any:
    """Mark an observation, mask, feature, reward term or helper. numba compiles it when it is first used.

    A run or an environment takes it as it is when that begins, with its helpers and all that they read.
    """
    marked = compiled(function)
    marked.source_lines = _lines_of(function)  # The file may be edited before the kernel is used.
    marked.frozen_source = partial(_frozen_source, marked)
    return marked


def _lines_of(function: Any) -> list[str]:
    linecache.checkcache(function.__code__.co_filename)
    return linecache.getlines(function.__code__.co_filename, function.__globals__)


def _frozen_source(marked: Any) -> str:
    return "\n".join([_HEAD, *_Writer().lines_for(marked)]) + "\n"


class _Writer:
    """It binds a function's names just before that function. So two may give one name different values."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._bound: dict[str, str] = {}  # By name: its expression.
        self._functions: dict[int, str] = {}  # By identity: a name that nothing else takes.

    def lines_for(self, marked: Any) -> list[str]:
        alias = self._function(marked)
        return [*self._lines, f"KERNEL = {alias}"]

    def _function(self, marked: Any) -> str:
        function = getattr(marked, "py_func", marked)
        code, name = function.__code__, function.__code__.co_name.replace("<lambda>", "unnamed")
        if self._functions.get(id(function)) == "":
            raise KitError(f"The kernel {name} is called by one that it calls. Use a loop.")
        if id(function) in self._functions:
            return self._functions[id(function)]
        self._functions[id(function)] = ""
        attributes = {attribute for own in with_inner(code) for attribute in own.co_names}
        read = {own: value for own, value in _variables_of(function).items() if value is not marked}
        texts = {own: self._text(value, f"{name} reads {own}", attributes) for own, value in read.items()}
        defaults = [
            self._text(own, f"{name} has a default", attributes) for own in function.__defaults__ or ()
        ]
        for own, text in texts.items():
            if self._bound.get(own, f"_kit.imported('builtins:{own}')") != text:
                self._lines.append(f"{own} = {text}")
                self._bound[own] = text
        alias = self._functions[id(function)] = f"_{name}_{sum(map(bool, self._functions.values()))}"
        self._lines += ["", "", *_definition(marked, function, name, defaults), "", "", f"{alias} = {name}"]
        self._bound[name] = alias
        return alias

    def _text(self, value: Any, use: str, attributes: set[str], within: tuple = ()) -> str:
        """An expression that makes the value again. Of a user's module, only those `attributes` are taken."""
        text = partial(self._text, use=use, attributes=attributes, within=(*within, id(value)))
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            is_listed = value.size <= _MOST_LISTED and value.dtype.kind in "biuf"
            listed = (
                f"[{', '.join(map(text, value.ravel().tolist()))}]"
                if is_listed
                else repr(value.tobytes().hex())
            )
            made = f"_kit.array({listed}, {np.lib.format.dtype_to_descr(value.dtype)!r}, {value.shape})"
            return made if isinstance(value, np.ndarray) else f"{made}[()]"
        if type(value) in (type(None), bool, int, float, complex, str, bytes):
            return (
                repr(value)
                if type(value) is not float or math.isfinite(value)
                else f"_kit.array(['{value}'], 'f8', ()).item()"
            )
        if isinstance(value, tuple):
            items = "".join(f"{text(item)}, " for item in value).removesuffix(" ")
            return f"{text(type(value)) if hasattr(value, '_fields') else ''}({items})"
        if isinstance(value, enum.Enum):
            return f"{text(type(value))}.{value.name}"
        if isinstance(value, np.dtype):
            return f"_kit.dtype({np.lib.format.dtype_to_descr(value)!r})"
        if library_name := _name_in_library(value):
            return f"_kit.imported({library_name!r})"
        if isinstance(value, ModuleType):
            used = {
                own: inner
                for own, inner in vars(value).items()
                if own in attributes and id(inner) not in within
            }
            return f"_kit.module('module', {', '.join(f'{own}={text(used[own])}' for own in sorted(used))})"
        if isinstance(getattr(value, "py_func", value), FunctionType):
            return self._function(value)
        if isinstance(value, type) and hasattr(value, "_fields"):
            defaults = tuple(value._field_defaults.values())  # type: ignore[attr-defined]
            return f"_kit.named_tuple({value.__name__!r}, {value._fields}, {text(defaults)})"
        if isinstance(value, enum.EnumType):
            members = tuple((own, member.value) for own, member in value.__members__.items())  # type: ignore[var-annotated]
            base = "IntEnum" if issubclass(value, int) else "Enum"
            return f"_kit.enumeration({base!r}, {value.__name__!r}, {text(members)})"
        raise KitError(
            f"The kernel {use}, which is a {type(value).__name__}. Use numbers, tuples, arrays or kernels."
        )


def _variables_of(function: Any) -> dict[str, Any]:
    """The globals and the variables of its closure that it reads."""
    code, known = function.__code__, vars(builtins) | function.__globals__
    loads = (
        load for own in with_inner(code) for load in dis.get_instructions(own) if load.opname == "LOAD_GLOBAL"
    )
    names = sorted({load.argval for load in loads if load.argval.isidentifier()})
    for name in (name for name in names if name not in known):
        raise KitError(f"The kernel {code.co_name} reads {name}, which is not defined. Define or import it.")
    return {name: known[name] for name in names} | dict(inspect.getclosurevars(function).nonlocals)


def _name_in_library(value: Any) -> str | None:
    if isinstance(value, ModuleType):
        return value.__name__ if value.__name__.partition(".")[0] in _LIBRARIES else None
    name = getattr(value, "__name__", None) or getattr(value, "name", "")  # numba's types have the latter.
    homes = getattr(value, "__module__", None), "numpy", "numpy.random", "random", "numba", "scipy.special"
    for home in (home for home in homes if home in sys.modules and _name_in_library(sys.modules[home])):
        if isinstance(name, str) and getattr(sys.modules[home], name, None) is value:
            return f"{home}:{name}"
    return None


def _definition(marked: Any, function: Any, name: str, defaults: list[str]) -> list[str]:
    """Without its annotations, and with the values that its defaults have."""
    code, given = function.__code__, getattr(marked, "targetoptions", {})
    options = ", ".join(f"{own}={given[own]!r}" for own in ("error_model", "fastmath") if own in given)
    lines = getattr(marked, "source_lines", None) or _lines_of(function)
    if not (node := _node_of(code, lines)):
        data = marshal.dumps(code.replace(co_filename="<prompt>"), 2).hex()  # Later versions vary by chance.
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        made = f"{python!r}, {data!r}, globals(), tuple([{', '.join(defaults)}])"
        return [f"{name} = _kit.frozen({options})(_kit.from_bytecode({made}))"]
    parameters = list(code.co_varnames[: code.co_argcount])
    for place, default in enumerate(defaults, len(parameters) - len(defaults)):
        parameters[place] += f"={default}"
    parameters += [f"*{node.args.vararg.arg}"] if node.args.vararg else []
    statements = (
        node.body if isinstance(node, ast.FunctionDef) else [ast.Return(node.body, lineno=node.lineno)]
    )
    first = statements[0]
    if isinstance(node, ast.FunctionDef) and not lines[first.lineno - 1][: first.col_offset].strip():
        body = [line.rstrip("\r\n") for line in lines[first.lineno - 1 : node.end_lineno]]
    else:  # It begins on the line of its parameters.
        body = [f"    {ast.unparse(statement)}" for statement in statements]
    file = Path(code.co_filename)
    shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else Path(file.name)
    origin = f"# {ascii(shown.as_posix())[1:-1]}, line {first.lineno}"
    return [origin, f"@_kit.frozen({options})", f"def {name}({', '.join(parameters)}):", *body]


def _node_of(code: CodeType, lines: list[str]) -> ast.FunctionDef | ast.Lambda | None:
    try:
        nodes = list(ast.walk(ast.parse("".join(lines))))
    except SyntaxError:
        return None
    found = [
        node
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    return found[0] if len(found) == 1 else None
