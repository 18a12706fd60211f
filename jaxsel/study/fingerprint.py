"""Describe the parts of a study as plain values, so that a store can tell when one has changed."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np

OBJECT = "python object"


def plain(value: Any) -> Any:
    """`value` in JSON's types. Anything else becomes a table with the key `OBJECT`."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, PathLike):
        return str(value)
    owner = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
    described = {OBJECT: owner.__qualname__}
    package = (owner.__module__ or "").partition(".")[0]
    if hasattr(value, "dist"):  # a frozen SciPy distribution
        described["state"] = plain([value.dist.name, value.args, value.kwds])
    elif hasattr(value, "func"):  # a partial
        described["state"] = plain([value.func, value.args, value.keywords])
    elif package not in ("jaxsel", "jax", "pandas"):
        described["code"] = _code(owner)
        if owner is not value and hasattr(value, "__dict__"):
            described["state"] = plain(vars(value))
    return described


def fingerprint(value: Any) -> str:
    """A hash of `value`."""
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


def _code(owner: Any) -> str:
    """A hash of a user's function or class, and of the numbers and text that it closes over."""
    parts: list[Any] = []
    try:
        parts.append(inspect.getsource(owner))
    except (OSError, TypeError):  # typed at a prompt
        code = getattr(owner, "__code__", None)
        parts.append(code and [code.co_code.hex(), code.co_names, _simple(code.co_consts)])
    with suppress(TypeError):
        outside = inspect.getclosurevars(owner)
        parts.append(_simple([*outside.nonlocals.values(), *outside.globals.values()]))
    return fingerprint(parts)


def _simple(values: Any) -> list:
    return [value for value in values if isinstance(value, bool | int | float | str)]
