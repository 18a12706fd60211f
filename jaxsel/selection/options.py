"""A method's options: dataclass fields that carry their help and their range."""

import dataclasses
from collections.abc import Mapping
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from jaxsel.errors import require, require_known


class Default(float):
    """A default number, which can be told from the same number when a user gives it."""


def option(
    default: Any, text: str, within: tuple[float, float] | None = None, closed: bool = True
) -> Any:
    """A field with `text` as its help. Its numbers must lie `within` a range."""
    about = {"help": text, "within": within, "closed": closed}
    return dataclasses.field(default=default, metadata=about)


def kinds(field: dataclasses.Field) -> tuple[Any, ...]:
    """The types that a field may have, without their parameters but for a `Literal`'s."""
    union = get_origin(field.type) in (Union, UnionType)
    members = get_args(field.type) if union else (field.type,)
    return tuple(m if get_origin(m) is Literal else get_origin(m) or m for m in members)


def check(field: dataclasses.Field, value: Any) -> None:
    """Refuse a value of the wrong kind, or outside its range."""
    name, allowed = field.name, kinds(field)
    if value is None and type(None) in allowed:
        return
    if choices := [c for kind in allowed if get_origin(kind) is Literal for c in get_args(kind)]:
        require_known(name, value, choices)
    elif allowed == (bool,):
        require(isinstance(value, bool | np.bool_), f"`{name}` is true or false, not {value!r}.")
    elif within := field.metadata.get("within"):
        by_term = isinstance(value, Mapping) and Mapping in allowed
        for number in value.values() if by_term else [value]:
            kind, what = (Integral, "a whole number") if int in allowed else (Real, "a number")
            fits = isinstance(number, kind) and not isinstance(number, bool)
            require(fits, f"`{name}` must be {what}, not {number!r}.")
            (low, high), closed = within, field.metadata["closed"]
            inside = low <= number <= high if closed else low < number < high
            ends = "" if closed else "strictly "
            require(inside, f"`{name}` must lie {ends}between {low} and {high}, not {number}.")


def shown(value: object) -> str:
    """A setting's value, as short text."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name}: {shown(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(shown, value)) + "]"
    return f"{value:.10g}" if isinstance(value, float) else getattr(value, "__name__", str(value))
