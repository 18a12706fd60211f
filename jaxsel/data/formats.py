"""Files whose cells have types: spreadsheets, Parquet, SAS, Stata and SPSS."""

import mmap
import struct
from pathlib import Path

import pandas as pd

from jaxsel.data.header import SAMPLE_ROWS, header_names, keep_data
from jaxsel.data.notices import Notice, listing
from jaxsel.data.table import Table, named
from jaxsel.errors import DataError, require, unknown

#: The name of pyreadstat's reader, by extension.
STATISTICAL = {
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
}


def read_spreadsheet(path: Path, blanks: list[str], sheet: str | None, skip_rows: int) -> Table:
    """The sheet named, or else the first that a person sees on opening the file."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    with pd.ExcelFile(path, engine="calamine") as book:
        sheets = [s for s in book.book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        titles = [s.name for s in sheets]
        visible = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible] or titles
        require(sheet is None or sheet in titles, unknown("sheet", sheet, titles))
        title = sheet or visible[0]
        cells = pd.read_excel(book, title, header=None, dtype=object, na_filter=False)
    cells = cells.set_axis(cells.index + 1).iloc[skip_rows:]
    cells = cells[(cells.astype(str).map(str.strip) != "").any(axis=1)]
    if len(cells) < 2:
        raise DataError(f"The sheet {title!r} has no rows of data.", "empty")
    sample = cells.iloc[:SAMPLE_ROWS].astype(str)
    names = header_names(sample.to_numpy().tolist(), list(sample.index), "row")
    table = Table(cells.iloc[1:].mask(cells.iloc[1:].isin(blanks)).infer_objects())
    for j, column in table.frame.select_dtypes("integer").items():
        if column.abs().max() >= 1e15:  # a spreadsheet keeps only 15 digits
            table.frame[j] = column.astype(float)
    if sheet is None and len(visible) > 1:
        message = f"Read the first sheet, {title!r}; --sheet picks from {listing(visible[1:])}."
        table.notices.append(Notice("first_sheet", message))
    return keep_data(table, names)


def read_parquet(path: Path, blanks: list[str]) -> Table:
    """A named index is a column. Whole numbers with gaps stay whole, so long IDs stay apart."""
    frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
    if index := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(index)
    return Table(_numbered(frame))


def read_statistical(path: Path, blanks: list[str], encoding: str | None) -> Table:
    """The data with their value labels, and the name of an SPSS file's weight."""
    import pyreadstat

    kind = STATISTICAL[path.suffix.lower()]
    if kind == "xport" and _has_second_member(path):
        message = f"{path.name} holds more than one data set. Export each to a file of its own."
        raise DataError(message, "several_tables")
    frame, about = getattr(pyreadstat, f"read_{kind}")(str(path), encoding=encoding)
    table = Table(_numbered(frame), labels=about.variable_value_labels)
    if kind == "sav" and (position := _spss_weight(path)) is not None:
        types = about.readstat_variable_types
        table.weight = [name for name in frame.columns if types[name] != "string"][position]
    return table


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return named(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), list(frame.columns))


def _has_second_member(path: Path) -> bool:
    """pyreadstat would read the header of a second data set as rows of the first."""
    mark = b"HEADER RECORD*******MEMB"
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(mark, content.find(mark) + 1) > 0


def _spss_weight(path: Path) -> int | None:
    """The position of the weight among the numeric variables, which pyreadstat does not report.

    The file's header gives the number of the weight's record. A text variable has several records.
    """
    with path.open("rb") as file:
        header = file.read(176)
        order = "<" if header[64] else ">"  # the lowest byte of a small number
        (record,) = struct.unpack_from(order + "i", header, 76)
        numeric = 0
        for _ in range(record):
            _, width, labelled, missing = struct.unpack_from(order + "4i", file.read(32))
            (label,) = struct.unpack(order + "i", file.read(4)) if labelled else (0,)
            file.read(label + -label % 4 + 8 * abs(missing))
            numeric += width == 0
    return numeric - 1 if record > 0 else None
