"""The classes and functions that a script or a notebook defines, written out as a file that a run can keep.

The file holds each definition that the experiment uses, and the imports and plain values that those use in turn.
"""

import ast
import contextlib
import functools
import inspect
import linecache
import math
import os
import pathlib
import symtable
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from tpugan.config import Config
from tpugan.config.serialization import walk
from tpugan.errors import UserError
from tpugan.experiment import Experiment, ExperimentFile

_SCRIPT = "__main__"
_MAX_ARRAY_VALUES = 10_000


class ScriptFile(ExperimentFile):
    """Training uses the script's own objects. Opening the run uses these copies.

    names: the name in the file of each class or function of the experiment, by its `id`. Empty if there is a
        `problem`, which says why the copies cannot stand in for the originals.
    """

    def __init__(self, parts: dict[str, Any], written_for: int | None) -> None:
        writer = _Writer()
        self.names = {id(part): writer.name(part, path.replace(".", "_")) for path, part in parts.items()}
        path = os.path.abspath(getattr(sys.modules[_SCRIPT], "__file__", None) or "notebook.py")
        try:
            super().__init__("<the copy of your code>", writer.source(), path, written_for=written_for)
        except UserError as error:
            writer.problems.append(str(error))
        copies = vars(self.module)
        stale = (name for name, x in writer.bound.items() if not _is_same(x, copies.get(name)))
        changed = (f"{name} is no longer what its source says, so run its cells again" for name in stale)
        self.problem = next(iter(writer.problems), None) or next(changed, None)
        if self.problem:
            self.names = {}


def script_file(experiment: Experiment) -> ScriptFile | None:
    """None if the experiment uses nothing that the script defines."""
    parts = {path: type(x) if isinstance(x, Config) else x for path, x in walk([experiment], "setting")}
    own = {path: x for path, x in parts.items() if _is_own(getattr(x, "func", x))}
    return ScriptFile(own, experiment.written_for) if own else None


class _Writer:
    def __init__(self) -> None:
        self.bound: dict[str, Any] = {}
        self.problems: list[str] = []
        self._statements: list[str] = []
        # What a function uses only when it is called, and so may be defined after it.
        self._later: list[tuple[str, Any]] = []

    def source(self) -> bytes:
        while self._later:
            self._bind(*self._later.pop(0))
        return "".join(f"{statement}\n\n" for statement in self._statements).encode()

    def name(self, value: Any, otherwise: str) -> str:
        own_name = getattr(value, "__name__", "")
        self._bind(name := own_name if own_name.isidentifier() else otherwise, value)
        return name

    def _bind(self, name: str, value: Any) -> None:
        if name in self.bound:
            if self.bound[name] is not value:
                self.problems.append(f"it uses two things that are named {name}, so run its cells again")
            return
        self.bound[name] = value
        try:
            self._statements.append(self._statement(name, value))
        except UserError as error:
            self.problems.append(f"it uses {name}, {error}")
        except (SyntaxError, ValueError) as error:  # A `nonlocal`, or a variable that has no value yet.
            self.problems.append(f"{name} cannot stand outside the function that defines it ({error})")

    def _statement(self, name: str, value: Any) -> str:
        if _is_own(value) and value.__name__ == name:
            return self._definition(value)
        if statement := _import_of(name):
            return statement
        if inspect.ismodule(value):
            return f"import {value.__name__} as {name}"
        if getattr(sys.modules.get(getattr(value, "__module__", "")), name, None) is value and _is_named(
            value
        ):
            return f"from {value.__module__} import {name}"
        return f"{name} = {self._expression(value)}"

    def _expression(self, value: Any) -> str:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes):
            return repr(value)
        if kind in (tuple, list):
            return f"{kind.__name__}([{', '.join(map(self._expression, value))}])"
        if kind is dict:
            return f"dict({self._expression(list(value.items()))})"
        if isinstance(value, pathlib.PurePath):
            return self._call(pathlib.Path, str(value))
        if isinstance(value, np.ndarray | np.generic) and value.size <= _MAX_ARRAY_VALUES:
            return f"{self._call(np.array, value.tolist(), str(value.dtype))}[()]"
        if kind is functools.partial:
            return self._call(kind, value.func, *value.args, **value.keywords)
        if isinstance(value, Config):
            return self._call(kind, **value.settings())
        if _is_own(value) and value.__name__ == "<lambda>":
            return self._definition(value)
        if _is_own(value) or (_is_named(value) and self.bound.get(value.__name__) is not value):
            return self.name(value, "")
        if _is_named(value) and hasattr(sys.modules[value.__module__], value.__name__):
            return value.__name__
        raise UserError(f"which holds an object of type {kind.__name__} that cannot be written as code")

    def _call(self, function: Any, /, *values: Any, **named: Any) -> str:
        arguments = [
            *map(self._expression, values),
            *(f"{k}={self._expression(x)}" for k, x in named.items()),
        ]
        return f"{self._expression(function)}({', '.join(arguments)})"

    def _definition(self, value: Any) -> str:
        source, scope = ast.unparse(_node_of(value)), dict(vars(sys.modules[_SCRIPT]))
        for function in _functions(value):
            scope |= inspect.getclosurevars(function).nonlocals
        for name, is_needed_now in _globals(symtable.symtable(source, _SCRIPT, "exec")):
            if name in scope and is_needed_now:
                self._bind(name, scope[name])
            elif name in scope:
                self._later.append((name, scope[name]))
        return source


def _is_named(value: Any) -> bool:
    """Whether it is a class or a function of some other module."""
    home = getattr(value, "__module__", None)
    return callable(value) and hasattr(value, "__name__") and home in sys.modules and home != _SCRIPT


def _is_own(value: Any) -> bool:
    is_code = inspect.isclass(value) or inspect.isfunction(
        inspect.unwrap(value) if callable(value) else value
    )
    return is_code and getattr(value, "__module__", None) == _SCRIPT


def _functions(value: Any) -> list[types.FunctionType]:
    """The function itself, or the methods that a class's source defines."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    bare = (inspect.unwrap(getattr(x, "fget", x)) for x in members if callable(x) or isinstance(x, property))
    return [x for x in bare if inspect.isfunction(x) and _is_own(x) and _text_of(x)]


def _text_of(function: types.FunctionType) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename))


def _script_nodes() -> Iterator[ast.AST]:
    """Those of the script's file, or of the notebook's cells, the latest first."""
    script = vars(sys.modules[_SCRIPT])
    for text in reversed(["".join(linecache.getlines(script.get("__file__") or "")), *script.get("_ih", ())]):
        with contextlib.suppress(SyntaxError):  # A cell that failed.
            yield from reversed(list(ast.walk(ast.parse(text))))


def _node_of(value: Any) -> ast.AST:
    functions = _functions(value)
    nodes: Any = ast.walk(ast.parse(_text_of(functions[0]))) if functions else _script_nodes()
    alike = {}
    for node in nodes:
        name = "<lambda>" if isinstance(node, ast.Lambda) else getattr(node, "name", None)
        if name != value.__name__ or not hasattr(node, "body"):
            continue
        first = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
        if functions and not first <= functions[0].__code__.co_firstlineno <= node.end_lineno:
            continue
        if name != "<lambda>":
            return node
        # One line may hold several.
        if _outline(value.__code__) in map(_outline, compile(ast.unparse(node), _SCRIPT, "exec").co_consts):
            alike[ast.unparse(node)] = node
    if len(alike) == 1:
        return alike.popitem()[1]
    raise UserError("a lambda that needs a line of its own" if alike else "whose source Python has not kept")


def _import_of(name: str) -> str | None:
    """The script's own import, since a class's `__module__` may exist in only one version of a library."""
    for node in _script_nodes():
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store):
            return None
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (alias.asname or alias.name.partition(".")[0]) == name:
                return ast.unparse(type(node)(**{**vars(node), "names": [alias]}))
    return None


def _globals(table: symtable.SymbolTable, is_needed_now: bool = True) -> Iterator[tuple[str, bool]]:
    """The global names that some source reads, and whether it does so as it is defined."""
    is_needed_now &= not isinstance(table, symtable.Function)
    used = (x.get_name() for x in table.get_symbols() if x.is_referenced() and x.is_global())
    yield from ((name, is_needed_now) for name in sorted(used))
    for child in table.get_children():
        yield from _globals(child, is_needed_now)


def _outline(code: Any) -> Any:
    """The names and constants of compiled code, which are the same in whatever file it stands."""
    if not inspect.iscode(code):
        return code
    constants = [x for x in code.co_consts if not (isinstance(x, str) and "<locals>" in x)]
    return {*code.co_names, *code.co_freevars}, code.co_varnames, list(map(_outline, constants))


def _is_same(original: Any, copy: Any) -> bool:
    """False if the copy differs, as when a base class or a default was redefined after it was used."""
    if inspect.ismodule(original) or _is_named(original):
        return original is copy
    if inspect.isclass(original) and _is_own(original):
        members = {name: x for name, x in vars(original).items() if not name.startswith(("__", "_abc"))}
        if not (inspect.isclass(copy) and _is_same(original.__bases__, copy.__bases__)):
            return False
        return all(name in vars(copy) and _is_same(x, vars(copy)[name]) for name, x in members.items())
    if _is_own(original) and callable(copy):
        first, second = inspect.unwrap(original), inspect.unwrap(copy)
        is_alike = _outline(first.__code__) == _outline(getattr(second, "__code__", None))
        return is_alike and _is_same(first.__defaults__, second.__defaults__)
    if isinstance(original, Config) and isinstance(copy, Config):
        return _is_same(*([type(x), *x.settings().values()] for x in (original, copy)))
    if isinstance(original, tuple | list) and isinstance(copy, tuple | list):
        return len(original) == len(copy) and all(map(_is_same, original, copy))
    if isinstance(original, int | float | str | np.ndarray | None):
        return repr(original) == repr(copy)
    return copy is not None
