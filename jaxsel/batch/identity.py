"""A digest of any Python value, which follows a user's code into everything that it uses."""

import dis
import hashlib
import inspect
import pickle
import random
import re
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from functools import cache, cached_property
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

_OURS = ("jaxsel", "jax", "jaxlib", "numpy", "builtins", "copyreg")
# SciPy's distributions hold the process's own generator, whose state is no part of a definition.
_GENERATORS = {id(getattr(draw, "__self__", draw)) for draw in (np.random.rand, random.random)}
# Names by which code reaches what no digest can follow: files, the environment, or other names.
_OUTSIDE = re.compile(
    r"open|input|eval|exec|globals|__import__|import_module|modules|argv|environ|getenv|connect"
    r"|load|loadtxt|loadmat|genfromtxt|fromfile|memmap|read|read_\w+|subprocess|system"
)


class Identity(NamedTuple):
    """Equal digests mean equal values. There is none for a value that cannot be followed."""

    digest: str | None
    ours: bool  # whether all its code is jaxsel's, JAX's or NumPy's


def identify(value: Any) -> Identity:
    """The identity of `value`, which is the same in every process of one version of Python."""
    digest = hashlib.sha256()
    walker = _Walker(SimpleNamespace(write=digest.update), protocol=4)
    walker.fast, walker.ours, walker.seen = True, True, {}  # fast: shared objects equal copies
    try:
        walker.dump(value)
    except Exception:  # an object may refuse to be pickled in any way that it likes
        return Identity(None, False)
    return Identity(digest.hexdigest(), walker.ours)


def installed(value: Any) -> bool:
    """Whether a module, class or function is a library's, and so is known by its name."""
    if isinstance(value, FunctionType):  # a wrapper takes the `__module__` of what it wraps
        return _installed(value.__globals__.get("__name__"))
    return _installed(value.__name__ if inspect.ismodule(value) else value.__module__)


def reads(function: FunctionType) -> dict[str, Any]:
    """The values that a function takes from outside itself, by name."""
    used = [
        step.argval
        for code in _nested(function.__code__)
        for step in dis.get_instructions(code)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    ]
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found = {name: cell.cell_contents for name, cell in cells}
    return found | {n: _loaded(function.__globals__[n]) for n in used if n in function.__globals__}


def _loaded(value: Any) -> Any:
    """What a name stands for, if it was imported with `lazy` and has not been used yet."""
    return value.resolve() if type(value) is getattr(types, "LazyImportType", None) else value


class _Walker(pickle.Pickler):
    """Pickle visits every object. Where it would write only a name, this gives the contents."""

    ours: bool
    seen: dict[int, tuple[int, Any]]

    def persistent_id(self, value: Any) -> Any:
        if id(value) in _GENERATORS:
            return "generator"
        if getattr(type(value), "never_traced", False) is True:  # so a program cannot go stale
            self.ours = False
            return "callback"
        if isinstance(value, set | frozenset):  # whose order differs between processes
            return sorted(value, key=repr)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, staticmethod | classmethod):
            return type(value), value.__func__
        if isinstance(value, property | cached_property):
            return type(value), value.fget if isinstance(value, property) else value.func
        if isinstance(value, type | FunctionType | ModuleType):
            return self._code(value)
        if callable(value) and type(value).__module__.startswith(("jaxlib", "functools")):
            wrapped = getattr(value, "__wrapped__", None)  # by `jit` or `lru_cache`
            return wrapped and ("wrapped", wrapped)
        return None

    def _code(self, value: Any) -> Any:
        module = value.__name__ if inspect.ismodule(value) else value.__module__ or ""
        self.ours &= module.partition(".")[0] in _OURS
        name = getattr(value, "__qualname__", module)
        if id(value) in self.seen:
            return "seen", self.seen[id(value)][0]
        if installed(value):
            if not (isinstance(value, FunctionType) and _made_in_a_call(value)):
                return module, name
            self.seen[id(value)] = len(self.seen), value
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__code__, value.__defaults__, cells
        self.seen[id(value)] = len(self.seen), value
        if isinstance(value, FunctionType):
            return _function(value)
        if inspect.ismodule(value):
            raise pickle.PicklingError("Any part of a whole module may be used.")
        members = {
            key: member
            for key, member in vars(value).items()
            if not key.startswith(("__", "_abc_"))
            or (inspect.isfunction(member) and not key.startswith("__annotate"))
        }
        return name, value.__bases__, members


def _made_in_a_call(function: FunctionType) -> bool:
    return "<" in function.__code__.co_qualname


def _function(function: FunctionType) -> tuple:
    codes = list(_nested(function.__code__))
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    imported = [
        step.argval
        for code in codes
        for step in dis.get_instructions(code)
        if step.opname == "IMPORT_NAME"
    ]
    if any(map(_OUTSIDE.fullmatch, names)) or not all(map(_importable, imported)):
        raise pickle.PicklingError("It reads what cannot be seen from here.")

    def used(value: Any, within: tuple = ()) -> Any:
        """Of a user's own module, the members that the function names."""
        if not inspect.ismodule(value) or installed(value) or "getattr" in names:
            return value
        members = {} if value in within else vars(value)
        named = {name: _loaded(members[name]) for name in names if name in members}
        return {name: used(member, (*within, value)) for name, member in named.items()}

    outside = {name: used(value) for name, value in reads(function).items()}
    defaults = function.__defaults__, function.__kwdefaults__
    return function.__code__, defaults, outside, vars(function)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _importable(module: str) -> bool:
    """Whether an import inside a function is of a library, which need not be loaded yet."""
    from importlib.util import find_spec

    package = module.partition(".")[0]
    if package in sys.modules:
        return _installed(package)
    return _in_a_library(getattr(find_spec(package), "origin", None))


def _installed(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    found = sys.modules.get(module or "") or sys.modules.get(package)
    origin = getattr(found, "__file__", None)
    if package in _OURS or (origin is None and package in sys.stdlib_module_names):
        return True
    return package != "__main__" and _in_a_library(origin)


@cache
def _in_a_library(file: str | None) -> bool:
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return file is not None and file.startswith(folders)
