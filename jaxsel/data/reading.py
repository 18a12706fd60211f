"""Read a user's file into a table whose cells can be traced to their lines."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from jaxsel.data.notices import Notice, listing
from jaxsel.errors import DataError, InputError, require, unknown

#: Not "None", which is an ordinary level of a factor.
MISSING = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>")

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_STATISTICAL = {
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
}
_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 50
# A comma that cannot be separating thousands: not three digits after it, or no such group before.
_DECIMAL_COMMA = r"\s*[-+\u2212]?(?![1-9]\d{0,2},\d{3}\s*$)\d*,\d+(?:[eE][-+]?\d+)?\s*"
_SUMMARY_ROW = re.compile(r"(grand )?(totals?|sum|mean|average)\s*:?", re.IGNORECASE)


@dataclass
class Table:
    """A data frame with text column names, and what is known about where it came from.

    Attributes
    ----------
    unit
        What the index counts, for messages: lines of a file, or rows.
    decimal
        The decimal mark of numbers that are held as text, if it is known.
    labels
        The value labels of SPSS and Stata columns, by code.
    """

    frame: pd.DataFrame
    unit: str = "row"
    decimal: str | None = None
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    origin: dict[str, Any] = field(default_factory=lambda: {"data": "a data frame"})

    def name(self, wanted: object) -> str:
        """The column that `wanted` names."""
        for name in (str(wanted), str(wanted).strip()):
            if name in self.frame.columns:
                return name
        raise DataError(
            unknown("column", wanted, self.frame.columns), "unknown_column", [str(wanted)]
        )

    def cell(self, column: pd.Series, position: int) -> str:
        """Describe one cell."""
        value = column.iloc[position]
        shown = repr(value) if isinstance(value, str) else str(value)
        return f"{shown} in column {column.name!r}, {self.unit} {column.index[position]}"


def read_table(
    source: Table | pd.DataFrame | str | PathLike,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int = 0,
    sheet: str | None = None,
) -> Table:
    """Take a data frame as it is, or read a file by its extension."""
    require(decimal in (None, ".", ","), f'`decimal` is "." or ",", not {decimal!r}.')
    require(skip_rows >= 0, "`skip_rows` cannot be negative.")
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return Table(_named(source, [str(name) for name in source.columns]), decimal=decimal)
    require(
        isinstance(source, str | PathLike), "Pass a pandas DataFrame, or the path of a data file."
    )
    path = Path(source).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}.", "unreadable")
    try:
        suffix = path.suffix.lower()
        if suffix in _SPREADSHEETS:
            table = _read_spreadsheet(path, sheet, skip_rows, decimal)
        elif suffix in _STATISTICAL:
            table = _read_statistical(path, _STATISTICAL[suffix], encoding)
        elif suffix in (".parquet", ".pq"):
            frame = pd.read_parquet(path)
            table = read_table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), decimal=decimal)
        else:
            table = _read_text(path, sep, decimal, encoding or "utf-8-sig", skip_rows)
    except InputError:
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path.name} is not {encoding or 'UTF-8'} text. Pass its encoding with --encoding: "
            "cp1252 for most Windows programs, or utf-16 for Excel's Unicode text.",
            "encoding",
        ) from error
    except Exception as error:  # each library has errors of its own for a damaged file
        raise DataError(f"Cannot read {path.name}: {error}", "unreadable") from error
    given = {
        "sep": sep,
        "decimal": decimal,
        "encoding": encoding,
        "skip_rows": skip_rows,
        "sheet": sheet,
    }
    table.origin = {"data": str(path)} | {name: value for name, value in given.items() if value}
    return table


def _read_text(path: Path, sep: str | None, decimal: str | None, encoding: str, skip: int) -> Table:
    with path.open(encoding=encoding, newline="") as file:
        lines = itertools.islice(enumerate(file, 1), skip, None)
        filled = ((n, line) for n, line in lines if line.strip(_SEPARATORS + ' \r\n"\ufeff'))
        sample = list(itertools.islice(filled, _SAMPLE_LINES))
    if len(sample) < 2:
        raise DataError(f"{path.name} has no rows of data.", "empty")
    text = [line.lstrip("\ufeff") for _, line in sample]
    sep = {"\\t": "\t", "tab": "\t"}.get(sep or "", sep) or _separator(text, path)
    require(len(sep) == 1, f"`sep` must be one character, or 'tab', not {sep!r}.")
    reader = csv.reader(text, delimiter=sep, skipinitialspace=True)
    ends, rows = zip(*((sample[reader.line_num - 1][0], row) for row in reader), strict=True)
    names = _header(rows, ends, "line")

    def body(mark: str) -> pd.DataFrame:
        frame = pd.read_csv(
            path,
            sep=sep,
            decimal=mark,
            encoding=encoding,
            header=None,
            names=range(len(names)),
            skiprows=sample[0][0],
            skip_blank_lines=False,
            skipinitialspace=True,
            na_values=MISSING,
            keep_default_na=False,
            low_memory=False,
        )
        return frame.set_axis(frame.index + ends[0] + 1)

    try:
        frame = body(decimal or ".")
        if decimal is None and _has_decimal_commas(frame, sep):
            frame, decimal = body(","), ","
    except pd.errors.ParserError as error:
        raise DataError(
            f"{path.name} is not a regular table with {sep!r} between its fields ({error}). "
            "Check that line for a stray quote or separator, or pass --sep.".replace("\n", ""),
            "ragged",
        ) from error
    return _finish(Table(frame, "line", decimal), names)


def _separator(lines: list[str], path: Path) -> str:
    unquoted = [re.sub(r'"[^"]*"|[\'\r\n]', "", line) for line in lines]
    try:
        return csv.Sniffer().sniff("\n".join(unquoted), _SEPARATORS).delimiter
    except csv.Error:
        raise DataError(
            f"Cannot tell what separates the fields of {path.name}, whose first lines do not all "
            "have the same number of them. Pass --sep, or --skip-rows if a title comes first.",
            "separator",
        ) from None


def _has_decimal_commas(frame: pd.DataFrame, sep: str | None) -> bool:
    """Whether some column holds numbers, and some of those with an unmistakable decimal comma."""
    for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        values = pd.Series(column.dropna().unique(), dtype=object).astype(str)
        numbers = values.str.fullmatch(r"\s*[-+\u2212]?[\d.,\s]+(?:[eE][-+]?\d+)?\s*")
        commas = values.str.fullmatch(_DECIMAL_COMMA)
        if commas.any() and numbers.mean() > 0.5 and not values.str.contains(r",.*,").any():
            return bool(commas.sum() > values.str.fullmatch(r".*\.\d+\s*").sum())
    return False


def _read_spreadsheet(path: Path, sheet: str | None, skip: int, decimal: str | None) -> Table:
    with pd.ExcelFile(path, engine="calamine") as book:
        sheets = [str(name) for name in book.sheet_names]
        require(sheet is None or sheet in sheets, unknown("sheet", sheet, sheets))
        cells = pd.read_excel(book, sheet or sheets[0], header=None, dtype=object, na_filter=False)
    cells = cells.set_axis(cells.index + 1).iloc[skip:]
    cells = cells[(cells.astype(str).map(str.strip) != "").any(axis=1)]
    if len(cells) < 2:
        raise DataError(f"The sheet {sheet or sheets[0]!r} has no rows of data.", "empty")
    sample = cells.iloc[:_SAMPLE_LINES].astype(str)
    names = _header(sample.to_numpy().tolist(), list(sample.index), "row")
    frame = cells.iloc[1:].mask(cells.iloc[1:].isin(MISSING)).infer_objects()
    table = Table(frame, "row", decimal)
    if sheet is None and len(sheets) > 1:
        message = f"Read the first sheet, {sheets[0]!r}; --sheet picks from {listing(sheets[1:])}."
        table.notices.append(Notice("first_sheet", message))
    return _finish(table, names)


def _read_statistical(path: Path, kind: str, encoding: str | None) -> Table:
    import pyreadstat

    frame, about = getattr(pyreadstat, f"read_{kind}")(str(path), encoding=encoding)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Table(frame, labels=about.variable_value_labels)


def _header(rows: Sequence[Sequence[str]], numbers: Sequence[int], unit: str) -> list[str]:
    """The names in the first row, which must look like a header."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    names = [cell.strip() for cell in rows[0]]
    if filled[0] < max(filled) - 1 or filled[0] == 1 < max(filled):
        first = next(
            n for n, count in zip(numbers, filled, strict=True) if count >= max(filled) - 1
        )
        raise DataError(
            f"The header on {unit} {numbers[0]} names {filled[0]} columns, but rows have "
            f"{max(filled)} values. If a title comes first, pass --skip-rows {max(first - 1, 1)}. "
            "Otherwise name every column, or check --sep.",
            "header",
        )
    return names + [""] * (max(map(len, rows)) - len(names))


def _finish(table: Table, names: list[str]) -> Table:
    """Name the columns, and drop what is not data: empty rows and columns, and row names."""
    frame = table.frame
    blank = frame.isna()
    for j, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        blank[j] |= column.astype(str).str.strip() == ""
    frame, blank = frame[~blank.all(axis=1)], blank[~blank.all(axis=1)]
    keep = []
    for j, name in enumerate(names):
        if name:
            keep.append(j)
        elif j == 0 and frame.iloc[:, 0].is_unique:
            table.notices.append(Notice("row_names", "The unnamed first column was not used."))
        elif not blank.iloc[:, j].all():
            line = blank.index[~blank.iloc[:, j]][0]
            raise DataError(
                f"Column {j + 1} has no name, but has a value on {table.unit} {line}. Name it, or "
                "look there for a stray separator, such as a decimal comma. If a title comes "
                "first, pass --skip-rows.",
                "header",
            )
    label = str(frame.iloc[-1, 0]).strip() if frame.size else ""
    if _SUMMARY_ROW.fullmatch(label) and (frame.iloc[:, 0].map(str).str.strip() == label).sum() < 2:
        message = f"The last {table.unit}, {frame.index[-1]}, is a {label!r} row. Remove it."
        raise DataError(message, "summary_row")
    table.frame = _named(frame.iloc[:, keep], [names[j] for j in keep])
    return table


def _named(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        message = f"More than one column is named {listing(twice)}. Rename or remove one."
        raise DataError(message, "duplicate_names", twice)
    return frame.set_axis(names, axis=1)
