"""The options that say which file to read, and what to fit to it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from jaxsel.cli.options import number, panel, split
from jaxsel.options import (
    DesignOptions,
    HardwareOptions,
    MissingOptions,
    ModelOptions,
    Option,
    ReadingOptions,
    among,
    declared,
)

_PANELS = {
    DesignOptions: "Model",
    ModelOptions: "Model",
    MissingOptions: "Missing values",
    ReadingOptions: "Reading the file",
    HardwareOptions: "Options",
}


class _Listed(NamedTuple):
    """How an option with several items is typed, and its value from them and the columns' names."""

    form: str
    value: Callable[[list[str], Collection[str]], Any]


def _pairs(items: list[str], columns: Collection[str]) -> dict[str, str | None]:
    pairs = ((item, "", "") if item in columns else item.partition("=") for item in items)
    return {column: value or None for column, _, value in pairs}


def _splines(items: list[str], columns: Collection[str]) -> dict[str, Any]:
    return {
        column: [number("splines", knot) for knot in text.split(":")]
        if text and ":" in text
        else number("splines", text or "3", int)
        for column, text in _pairs(items, columns).items()
    }


def _cells(typed: list[str]) -> dict[str, list[str]]:
    """In ``-9,weight=998,999``, -9 is for every column and the other two for the weight."""
    cells: dict[str, list[str]] = {}
    for text in typed:
        column = "*"
        for item in text.split(","):
            name, _, value = item.partition("=")
            column, item = (name, value) if name and value and name not in "<>" else (column, item)
            cells.setdefault(column, []).append(item)
    return cells


def _terms(items: list[str], columns: Collection[str]) -> list[str]:
    """A comma inside a call, as in ``poly(age, 2)``, does not end a term."""
    terms: list[str] = []
    for item in items:
        last = terms[-1] if terms else ""
        if last not in columns and last.count("(") > last.count(")"):
            terms[-1] += f", {item}"
        else:
            terms.append(item)
    return terms


_CELLS = ("missing_values", "not_missing")
_NAMES = _Listed("a,b or repeat the option", _terms)
_LISTED = {
    **dict.fromkeys(("strata", "cluster", "terms", "exclude", "forced", "auxiliary"), _NAMES),
    "categorical": _Listed("COLUMN or COLUMN=REFERENCE", _pairs),
    "splines": _Listed("COLUMN=DF or COLUMN=K1:K2:K3", _splines),
    "at": _Listed("COLUMN=VALUE", _pairs),
    **dict.fromkeys(_CELLS, _Listed("a,b or COLUMN=a,b", lambda items, _: _cells(items))),
}


def _annotation(name: str, option: Option, title: str) -> Any:
    """What Typer needs to know. A switch that is off by default has no --no- form."""
    flags = [f"--{name.replace('_', '-')}"] if option.default is False else []
    if name in _LISTED:
        text = f"{option.help} Write {_LISTED[name].form}."
        return Annotated[list[str] | None, panel(title)(text)]
    kind = option.kind if option.kind in (bool, int, int | None) else str | None
    return Annotated[kind, panel(title)(option.help, *flags)]


def with_options(panels: dict[type, str]) -> Callable[[type], type]:
    """Give a class a field for each option of some groups, under their titles."""

    def decorate(cls: type) -> type:
        annotations = dict(cls.__annotations__)
        for group, title in panels.items():
            for name, option in declared(group).items():
                annotations[name] = _annotation(name, option, title)
                setattr(cls, name, None if name in _LISTED else option.default)
        cls.__annotations__ = annotations
        return cls

    return decorate


@dataclass
class FileOptions:
    """A file. Subclasses add the options that go with it."""

    file: Annotated[
        str, typer.Argument(help="CSV, TSV, Excel, Parquet, SAS, Stata or SPSS; or 'example'.")
    ]

    def read(self) -> tuple[Any, dict[str, Any]]:
        """The table, and the keyword arguments of the analysis."""
        from jaxsel.data.examples import example_path
        from jaxsel.data.reading import read_table

        given = {name: value for name, value in vars(self).items() if value not in (None, [])}
        path = given.pop("file")
        if path == "example" and not Path(path).exists():
            path = example_path()
        given |= {name: _LISTED[name].value(given[name], ()) for name in _CELLS if name in given}
        table = read_table(path, **among(ReadingOptions, given))
        self.columns = columns = set(table.frame.columns)
        return table, {
            name: _LISTED[name].value(split(value, columns), columns) if name in _LISTED else value
            for name, value in given.items()
            if name not in declared(ReadingOptions)
        }


@dataclass
@with_options(_PANELS)
class DataOptions(FileOptions):
    """The file, and the model to fit to it."""
