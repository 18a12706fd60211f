"""Text files: find the separator and the header, and leave the parsing to pandas."""

import bz2
import csv
import gzip
import itertools
import lzma
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from jaxsel.data.header import SAMPLE_ROWS, header_names, keep_data
from jaxsel.data.table import Table
from jaxsel.errors import DataError, require

COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_SEPARATORS = ",;\t|"
_SPELT = {"\\t": "\t", "tab": "\t", "space": " "}
_ANNOUNCED = re.compile(r'\ufeff?"?sep=(.)"?[,; ]*\r?\n?', re.IGNORECASE)  # Excel's first line
_QUOTED = r'"[^"]*"'
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def read(
    path: Path,
    blanks: list[str],
    sep: str | None,
    decimal: str | None,
    encoding: str | None,
    skip_rows: int,
) -> Table:
    """Columns of plain numbers become numbers. Any other column is left as text."""

    def opened() -> IO[str]:
        opener = COMPRESSED.get(path.suffix.lower(), open)
        return opener(path, "rt", encoding=encoding or "utf-8-sig", newline="")

    with opened() as file:
        announced = _ANNOUNCED.fullmatch(file.readline())
    with opened() as file:
        sample = list(itertools.islice(_lines(file, max(skip_rows, bool(announced))), SAMPLE_ROWS))
    if len(sample) < 2:
        raise DataError(f"{path.name} has no rows of data.", "empty")
    text = [line.lstrip("\ufeff") for _, line in sample]
    sep = _SPELT.get(sep or "", sep) or (announced[1] if announced else _separator(text, path))
    require(len(sep) == 1, f"`sep` must be one character, 'tab' or 'space', not {sep!r}.")
    reader = _records(text, sep)
    ends, rows = zip(*((sample[reader.line_num - 1][0], row) for row in reader), strict=True)
    if _has_row_names(rows, text, sep):
        rows = (["", *rows[0]], *rows[1:])
    names = header_names(rows, ends, "line")

    def body(**options: Any) -> pd.DataFrame:
        with opened() as file:
            for _ in range(ends[0]):  # pandas would count a quoted line break differently
                file.readline()
            frame = pd.read_csv(
                file,
                sep=r"\s+" if sep == " " else sep,
                decimal=decimal or ".",
                header=None,
                names=range(len(names)),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                **options,
            )
        return frame.set_axis(frame.index + ends[0] + 1)

    def written(positions: list[int]) -> pd.DataFrame:
        whole = max(map(len, rows[1:]), default=0) < len(names)  # pandas cannot pick from those
        return body(usecols=None if whole else positions, dtype=object, na_filter=False)[positions]

    try:
        frame = body(na_values=blanks, low_memory=False)
    except pd.errors.ParserError as error:
        raise DataError(
            f"{path.name} is not a regular table with {sep!r} between its fields ({error}). "
            "Check that line for a stray quote or separator, or pass --sep.".replace("\n", ""),
            "ragged",
        ) from error
    if sep == " " and frame.iloc[:, -1].isna().any():
        short = written([len(names) - 1]).iloc[:, 0].eq("") & frame.notna().any(axis=1)
        if short.any():
            raise DataError(
                f"Line {short.idxmax()} of {path.name} has too few fields. With spaces between "
                "them, write NA for a missing value.",
                "ragged",
            )
    if decimal is None and sep != ",":
        cells = dict(enumerate(itertools.zip_longest(*rows[1:], fillvalue="")))
        if doubtful := [j for j in cells if _may_be_grouped(frame[j], cells[j], sep)]:
            frame[doubtful] = written(doubtful).where(frame[doubtful].notna())
    table = keep_data(Table(frame, "line", sep=sep), names)
    table.written = lambda name: (
        written([names.index(name)]).iloc[:, 0].reindex(table.frame.index).rename(name)
    )
    return table


def _lines(file: IO[str], skip: int) -> Iterator[tuple[int, str]]:
    """The numbered lines that hold something, after `skip` lines and the rest of a quoted title."""
    skipped = ""
    for number, line in enumerate(file, 1):
        if number <= skip or (skipped.count('"') % 2 and re.search(r'(^|\n)"[^"]*$', skipped)):
            skipped += line.replace('""', "")
        elif line.strip(_SEPARATORS + ' \r\n"\ufeff'):
            yield number, line


def _records(lines: list[str], sep: str) -> Any:
    lines = [line.strip() + "\n" for line in lines] if sep == " " else lines
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _separator(lines: list[str], path: Path) -> str:
    bare = re.sub(_QUOTED + "|'", "", "".join(lines)).splitlines()
    in_header = "".join(mark for mark in _SEPARATORS if mark in bare[0])
    widths = [len(row) for row in _records(lines, " ")]
    if not in_header and widths[0] > 1 and set(widths[1:]) in ({widths[0]}, {widths[0] + 1}):
        return " "
    for part in (bare, bare[1:]):  # a header may lack a field for the row names
        with suppress(csv.Error):
            return csv.Sniffer().sniff("\n".join(part), in_header or _SEPARATORS).delimiter
    raise DataError(
        f"Cannot tell what separates the fields of {path.name}, whose first lines do not all have "
        "the same number of them. Pass --sep (a character, tab or space), or --skip-rows if a "
        "title comes first.",
        "separator",
    )


def _has_row_names(rows: Sequence[list[str]], lines: list[str], sep: str) -> bool:
    """Whether each row starts with a name for which the header has no field, as R writes them."""
    header, *body = rows
    first = [row[0].strip() for row in body]
    if {len(row) for row in body} != {len(header) + 1} or len(set(first)) < len(first):
        return False
    if not any(row[-1].strip() for row in body):  # a separator at the end of each row
        return False
    if all(line.startswith('"') for line in lines):
        return True
    if not all(name.isdecimal() for name in first):
        return False
    return sep != "," or first == sorted(first, key=int)  # or else a decimal comma split a number


def _may_be_grouped(column: pd.Series, sample: Sequence[str], sep: str) -> bool:
    """Whether the points that pandas took for decimal marks could be separating thousands."""
    pointed = [cell.strip() for cell in sample if "." in cell and cell.strip() != "."]
    if column.dtype != float or not all(map(_GROUPED.fullmatch, pointed)):
        return False
    sizes = np.abs(column.dropna().to_numpy())
    whole = sizes == np.round(sizes)
    if whole.all() and not pointed and len(sizes) < len(column):  # whole numbers, with gaps
        return False
    fits = (sizes < 1000) & (whole | (sizes > 1)) & (sizes == np.round(sizes, 3))
    return bool(fits.all() and (sep == ";" or whole.any()))
