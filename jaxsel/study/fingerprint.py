"""Describe the parts of a study as plain values, so that a store can tell when one has changed."""

import hashlib
import inspect
import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from os import PathLike
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from jaxsel.batch.identity import identify, installed, reads

OBJECT = "python object"


class Uses(NamedTuple):
    """All that the Python objects in a scenario or a method use, such as other functions.

    Attributes
    ----------
    digest
        After the version of Python, within which it can be compared. None if it cannot be told.
    shallow
        Whether `fingerprint` has already seen all of it.
    """

    digest: str | None
    shallow: bool


def plain(value: Any, met: list | None = None) -> Any:
    """`value` in JSON's types. Anything else becomes a table with the key `OBJECT`.

    Objects that such a table does not describe in full are added to `met`.
    """
    met = [] if met is None else met
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item, met) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item, met) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, PathLike):
        return str(value)
    owner = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
    described = {OBJECT: owner.__qualname__}
    package = (owner.__module__ or "").partition(".")[0]
    if package == "scipy" and hasattr(value, "dist"):  # a frozen distribution
        described["state"] = plain([value.dist.name, value.args, value.kwds])
        tables = [item for item in vars(value.dist).values() if isinstance(item, np.ndarray)]
        if not installed(type(value.dist)) or type(value.dist).__name__.startswith("rv_"):
            met.append((type(value.dist), tables))
    elif isinstance(value, partial):
        described["state"] = plain([value.func, value.args, value.keywords], met)
    else:
        if not (package == "jaxsel" and owner is value):
            met.append(value)
        if package not in ("jaxsel", "jax", "pandas"):
            described["code"] = _code(owner)
            if owner is not value and hasattr(value, "__dict__"):
                described["state"] = plain(vars(value))
    return described


def fingerprint(value: Any) -> str:
    """A hash of `value` as it was written, which stays the same in every version of jaxsel."""
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


def uses(value: Any) -> Uses | None:
    """What the Python objects in `value` use now, if it has any."""
    met: list[Any] = []
    plain(value, met)
    if not met:
        return None
    digest = identify(met).digest
    if digest is None:
        return Uses(None, False)
    return Uses(f"{sys.implementation.cache_tag}:{digest[:16]}", all(map(_shallow, met)))


def _code(owner: Any) -> str:
    """A hash of a user's function or class, and of the numbers and text that it closes over."""
    parts: list[Any] = []
    try:
        parts.append(inspect.getsource(owner))
    except (OSError, TypeError):  # typed at a prompt
        code = getattr(owner, "__code__", None)
        parts.append(code and [code.co_code.hex(), code.co_names, _simple(code.co_consts)])
    with suppress(TypeError):
        parts.append(_simple(_closed_over(owner).values()))
    return fingerprint(parts)


def _closed_over(function: Any) -> dict[str, Any]:
    outside = inspect.getclosurevars(function)
    names = [name for name in function.__code__.co_names if name in outside.globals]
    return {**outside.nonlocals, **{name: outside.globals[name] for name in names}}


def _simple(values: Any) -> list:
    return [value for value in values if isinstance(value, bool | int | float | str)]


def _shallow(value: Any) -> bool:
    if not isinstance(value, FunctionType) or value.__defaults__ or value.__kwdefaults__:
        return False
    seen = _closed_over(value)
    return all(
        installed(item)
        if isinstance(item, ModuleType | type | FunctionType)
        else name in seen and _simple([item])
        for name, item in reads(value).items()
    )
