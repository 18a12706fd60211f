"""A user's table, with what its file says about it."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from jaxsel.data.notices import Notice, listing
from jaxsel.errors import DataError, unknown

#: Not "None", which is an ordinary level of a factor. SPSS exports a missing value as "#NULL!".
MISSING = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NULL!", "<NA>")
#: In place of a column's name, in `missing_values` and `not_missing`.
EVERY_COLUMN = "*"

_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))


@dataclass
class Table:
    """A data frame with text column names, and what is known about where it came from.

    Attributes
    ----------
    unit
        What the index counts, for messages: lines of a file, or rows.
    decimal, sep
        The decimal mark, if the user gave it, and the separator of a text file.
    labels
        The value labels of SPSS and Stata columns, by code.
    weight
        The column by which the file says that its rows are weighted.
    written
        For a text file, gives a column's cells as they were written.
    missing_values, not_missing
        The options of those names, as text, by column.
    """

    frame: pd.DataFrame
    unit: str = "row"
    decimal: str | None = None
    sep: str | None = None
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)
    weight: str | None = None
    written: Callable[[str], pd.Series] | None = None
    missing_values: dict[str, list[str]] = field(default_factory=dict)
    not_missing: dict[str, list[str]] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    origin: dict[str, Any] = field(default_factory=lambda: {"data": "a data frame"})

    def find(self, wanted: object) -> str | None:
        """The column that `wanted` names, in another letter case if only one column matches."""
        for name in (str(wanted), str(wanted).strip()):
            if name in self.frame.columns:
                return name
        key = tidy(wanted).casefold()
        alike = [name for name in self.frame.columns if tidy(name).casefold() == key]
        return alike[0] if len(alike) == 1 else None

    def name(self, wanted: object) -> str:
        """`find`, for a column that must be there."""
        if (name := self.find(wanted)) is None:
            message = unknown("column", wanted, self.frame.columns)
            raise DataError(message, "unknown_column", [str(wanted)])
        return name

    def cell(self, column: pd.Series, position: int) -> str:
        """Describe one cell."""
        value = column.iloc[position]
        shown = repr(value) if isinstance(value, str) else str(value)
        return f"{shown} in column {column.name!r}, {self.unit} {column.index[position]}"

    def missing(self, name: str) -> set[str]:
        """The values that the user declared missing in a column, and the codes so labelled."""
        return self._declared(self.missing_values, name) - self._declared(self.not_missing, name)

    def kept(self, name: str) -> set[str]:
        """The values that the user declared real in a column, and the codes so labelled."""
        return self._declared(self.not_missing, name)

    def _declared(self, values: dict[str, list[str]], name: str) -> set[str]:
        texts = {*values.get(EVERY_COLUMN, ()), *values.get(name, ())}
        labels = self.labels.get(name, {})
        return texts | {tidy(code) for code, label in labels.items() if tidy(label) in texts}


def tidy(value: object) -> str:
    """A cell as text, without the spaces and marks that nobody can see."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return " ".join(unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE).split())


def by_column(cells: Any) -> dict[str, list[str]]:
    """`missing_values` or `not_missing`, as texts by column."""
    columns = cells if isinstance(cells, Mapping) else {EVERY_COLUMN: cells}
    return {
        name: [tidy(value) for value in values]
        if isinstance(values, Iterable) and not isinstance(values, str)
        else [tidy(values)]
        for name, values in columns.items()
        if values is not None
    }


def named(frame: pd.DataFrame, names: Sequence[object]) -> pd.DataFrame:
    """`frame` with these column names, as text, of which no two may be the same."""
    texts = [str(name) for name in names]
    if twice := [name for name, count in Counter(texts).items() if count > 1]:
        message = f"More than one column is named {listing(twice)}. Rename or remove one."
        raise DataError(message, "duplicate_names", twice)
    return frame.set_axis(texts, axis=1)
