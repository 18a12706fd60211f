"""Merging the tables of a study, and expanding its grids."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from jaxsel.errors import require
from jaxsel.selection.options import shown

Spec = dict[str, Any]

_KINDS = ("distribution", "design")
_SHORT = {"n": "sample.size"}
_TAKEN = {
    *("scenario", "term", "is_true", "method", "setting", "percent", "statistic", "value"),
    *("mcse", "replicates", "cause", "used", "other_method", "other_setting", "title"),
}


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Spec:
    """Tables merge key by key, unless they name another distribution or design. Lists replace."""
    if any(key in base and key in changes and base[key] != changes[key] for key in _KINDS):
        return dict(changes)
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if both else value
    return merged


def axes(spec: Mapping[str, Any]) -> dict[str, list]:
    """The checked axes of the grid in `spec`."""
    grid = spec.get("grid", {})
    require(isinstance(grid, Mapping), "grid: must be a table of lists.")
    for name, values in grid.items():
        listed = isinstance(values, list | tuple | range) and len(values)
        require(listed, f"grid.{name}: must be a list of one or more values.")
        require(name not in _TAKEN, f"grid.{name}: the tables have a column of that name already.")
    return dict(grid)


def size(spec: Mapping[str, Any]) -> int:
    """The number of points in the grid."""
    return math.prod(map(len, axes(spec).values()))


def expand(spec: Mapping[str, Any]) -> Iterator[tuple[Spec, Spec]]:
    """Each point of the grid: its parameters, and `spec` as it is there.

    A value fills every ``"$name"`` or, if there is none, sets the key with the axis's (dotted)
    name. A value that is a table gives its `value` and any other changes to make.
    """
    grid = axes(spec)
    for choice in itertools.product(*grid.values()):
        point = {key: value for key, value in spec.items() if key != "grid"}
        parameters, plain = {}, []
        for name, value in zip(grid, choice, strict=True):
            if isinstance(value, Mapping):
                require("value" in value, f"grid.{name}: each table needs a `value` to name it.")
                point = merge(point, {k: v for k, v in value.items() if k != "value"})
                parameters[name] = value["value"]
            else:
                parameters[name] = value
                plain.append(name)
        used: set[str] = set()
        point = _fill(point, parameters, used)
        for name in plain:
            if name not in used:
                change = parameters[name]
                for key in reversed(_SHORT.get(name, name).split(".")):
                    change = {key: change}
                point = merge(point, change)
        yield {name: _cell(value) for name, value in parameters.items()}, point


def reached(spec: Mapping[str, Any]) -> set[tuple[str, ...]]:
    """The keys that the grid in `spec` sets, each with the names of the tables that it is in."""
    grid = axes(spec)
    tables = [value for values in grid.values() for value in values if isinstance(value, Mapping)]
    found = {path for table in tables for path, _ in _leaves(table)}
    own = [*_leaves({**spec, "grid": {}}), *itertools.chain(*map(_leaves, tables))]
    for name in grid:
        filled = {path for path, value in own if isinstance(value, str) and value == f"${name}"}
        found |= filled or {tuple(_SHORT.get(name, name).split("."))}
    return found


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def describe(parameters: Mapping[str, Any]) -> str:
    """A point of a grid as text. A significance level has at least two decimals."""

    def text(name: str, value: Any) -> str:
        level = name.startswith("alpha") and isinstance(value, float) and round(value, 2) == value
        return f"{value:.2f}" if level else shown(value)

    if list(parameters) == ["alpha"]:
        return text("alpha", parameters["alpha"])
    return ", ".join(f"{name}={text(name, value)}" for name, value in parameters.items())


def _cell(value: Any) -> Any:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return value if isinstance(value, bool | int | float | str) else shown(value)


def _fill(value: Any, parameters: Spec, used: set[str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _fill(item, parameters, used) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, parameters, used) for item in value]
    if isinstance(value, str) and value.startswith("$") and value[1:] in parameters:
        used.add(value[1:])
        return parameters[value[1:]]
    return value
