"""Read a user's file, by its extension, into a table whose cells can be traced to their lines."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, Unpack

import pandas as pd

from jaxsel.data import delimited, formats
from jaxsel.data.table import EVERY_COLUMN, MISSING, Table, by_column, named
from jaxsel.errors import DataError, InputError, require
from jaxsel.options import ReadingOptions, among, declared, takes_options

Source: TypeAlias = Table | pd.DataFrame | str | PathLike


class _Format(NamedTuple):
    """A kind of file. `read` gets its path, the spellings of a missing value, and `options`."""

    name: str
    read: Callable[..., Table]
    options: tuple[str, ...]


_TEXT = _Format("a text file", delimited.read, ("sep", "decimal", "encoding", "skip_rows"))
_SPREADSHEET = _Format("a spreadsheet", formats.read_spreadsheet, ("sheet", "skip_rows"))
_STATISTICAL = _Format("a SAS, Stata or SPSS file", formats.read_statistical, ("encoding",))
_PARQUET = _Format("a Parquet file", formats.read_parquet, ())
_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _SPREADSHEET),
    **dict.fromkeys(formats.STATISTICAL, _STATISTICAL),
    **dict.fromkeys((".parquet", ".pq"), _PARQUET),
}
_ANY_SOURCE = ("decimal", "missing_values", "not_missing")
_UNREADABLE = {
    **dict.fromkeys(
        (".rds", ".rda", ".rdata"), "in R's own format. In R, save the data with write.csv()"
    ),
    **dict.fromkeys((".zip", ".7z", ".tar", ".tgz", ".zst"), "an archive. Unpack it first"),
    **dict.fromkeys((".feather", ".arrow"), "an Arrow file. Save the data as Parquet"),
    **dict.fromkeys((".json", ".jsonl"), "a JSON file. Save the data as CSV"),
    ".por": "an SPSS portable file. Save the data as .sav",
    ".numbers": "an Apple Numbers file. Export the data as CSV",
}


@takes_options
def read_table(source: Source, **options: Unpack[ReadingOptions]) -> Table:
    """Take a data frame as it is, or read a file by its extension."""
    values, decimal = among(ReadingOptions, options), options["decimal"]
    require(decimal in (None, ".", ","), f'`decimal` is "." or ",", not {decimal!r}.')
    require(options["skip_rows"] >= 0, "`skip_rows` cannot be negative.")
    missing, kept = (by_column(values[name]) for name in ("missing_values", "not_missing"))
    values |= {"missing_values": missing or None, "not_missing": kept or None}
    given = {n: v for n, v in values.items() if v != declared(ReadingOptions)[n].default}
    if isinstance(source, Table):
        _refuse_idle(given, (), "a table that has been read")
        return source
    if isinstance(source, pd.DataFrame):
        _refuse_idle(given, _ANY_SOURCE, "a data frame")
        table = Table(named(source, list(source.columns)))
    else:
        require(
            isinstance(source, str | PathLike),
            "Pass a pandas DataFrame, or the path of a data file.",
        )
        path = Path(source).expanduser()
        kind = _format(path)
        _refuse_idle(given, kind.options + _ANY_SOURCE, f"{path.name}, which is {kind.name}")
        blanks = [text for text in MISSING if not any(text in texts for texts in kept.values())]
        table = _read(path, kind, blanks, {name: values[name] for name in kind.options})
        table.origin = {"data": str(path)}
    table.origin |= given
    table.decimal = decimal
    table.missing_values, table.not_missing = (
        {name if name == EVERY_COLUMN else table.name(name): texts for name, texts in cells.items()}
        for cells in (missing, kept)
    )
    for name in table.missing_values.keys() & table.not_missing.keys():
        for text in set(table.missing_values[name]) & set(table.not_missing[name]):
            raise InputError(f"{text!r} is in both `missing_values` and `not_missing`.")
    return table


def _refuse_idle(given: dict[str, Any], usable: tuple[str, ...], source: str) -> None:
    for name in given:
        require(name in usable, f"`{name}` does not apply to {source}.")


def _format(path: Path) -> _Format:
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}.", "unreadable")
    suffix = path.suffix.lower()
    if suffix in delimited.COMPRESSED:
        suffix = Path(path.stem).suffix.lower()
        if suffix in _FORMATS:
            raise DataError(f"{path.name} is compressed. Unpack it first.", "unreadable")
    if suffix in _UNREADABLE:
        raise DataError(f"Cannot read {path.name}, which is {_UNREADABLE[suffix]}.", "unreadable")
    return _FORMATS.get(suffix, _TEXT)


def _read(path: Path, kind: _Format, blanks: list[str], options: dict[str, Any]) -> Table:
    try:
        return kind.read(path, blanks, **options)
    except InputError:
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path.name} is not {options.get('encoding') or 'UTF-8'} text. Pass its encoding with "
            "--encoding: cp1252 for most Windows programs, or utf-16 for Excel's Unicode text.",
            "encoding",
        ) from error
    except Exception as error:  # each library has errors of its own for a damaged file
        raise DataError(f"Cannot read {path.name}: {error}", "unreadable") from error
