"""Tell the header and the data of a sheet or text file from what surrounds them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxsel.data.notices import Notice
from jaxsel.data.table import Table, named
from jaxsel.errors import DataError

#: The rows from which the layout of a file is told.
SAMPLE_ROWS = 50

_SUMMARY_ROW = re.compile(r"(grand )?(totals?|sum|mean|average)\s*:?", re.IGNORECASE)


def header_names(rows: Sequence[Sequence[str]], numbers: Sequence[int], unit: str) -> list[str]:
    """The names in the first row, which must look like a header."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    names = [cell.strip() for cell in rows[0]]
    if filled[0] < max(filled) - 1 or filled[0] == 1 < max(filled):
        first = next(
            n for n, count in zip(numbers, filled, strict=True) if count >= max(max(filled) - 1, 2)
        )
        raise DataError(
            f"The header on {unit} {numbers[0]} names {filled[0]} columns, but rows have "
            f"{max(filled)} values. If a title comes first, pass --skip-rows {max(first - 1, 1)}. "
            "Otherwise name every column, or check --sep.",
            "header",
        )
    return names + [""] * (max(map(len, rows)) - len(names))


def keep_data(table: Table, names: list[str]) -> Table:
    """Name the columns, and drop what is not data: empty rows and columns, and row names."""
    frame = table.frame
    empty = np.arange(len(frame))
    for _, column in frame.items():
        empty = empty[_blank(column.iloc[empty])]
    frame = frame.drop(frame.index[empty]) if len(empty) else frame
    keep = []
    for j, name in enumerate(names):
        if name:
            keep.append(j)
        elif j == 0 and frame.iloc[:, 0].is_unique:
            table.notices.append(Notice("row_names", "The unnamed first column was not used."))
        elif not (blank := _blank(frame.iloc[:, j])).all():
            raise DataError(
                f"Column {j + 1} has no name, but has a value on {table.unit} "
                f"{frame.index[~blank][0]}. Name it, or look there for a stray separator, such as "
                "a decimal comma. If a title comes first, pass --skip-rows.",
                "header",
            )
    label = str(frame.iloc[-1, 0]).strip() if frame.size else ""
    if _SUMMARY_ROW.fullmatch(label) and (frame.iloc[:, 0].map(str).str.strip() == label).sum() < 2:
        message = f"The last {table.unit}, {frame.index[-1]}, is a {label!r} row. Remove it."
        raise DataError(message, "summary_row")
    frame = frame if len(keep) == len(names) else frame.iloc[:, keep]
    table.frame = named(frame, [names[j] for j in keep])
    return table


def _blank(column: pd.Series) -> np.ndarray:
    blank = column.isna()
    if not pd.api.types.is_numeric_dtype(column):
        blank |= column.astype(str).str.strip() == ""
    return blank.to_numpy(bool)
