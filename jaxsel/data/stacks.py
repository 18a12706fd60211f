"""Imputations that were made elsewhere, and stacked in one table."""

from collections.abc import Mapping

import numpy as np

from jaxsel.data.notices import listing
from jaxsel.data.table import Table
from jaxsel.data.variables import read_levels, read_numbers
from jaxsel.errors import DataError

#: What mice and Stata add to a stack. The first two name a row.
BOOKKEEPING = (".id", "_mi_id", "_mi_miss")


def stacked_rows(table: Table, name: str) -> np.ndarray:
    """(m, n) the positions of each imputation's rows. Number 0 is the original, and is left out."""
    numbers = read_numbers(table, name).values
    if (odd := ~(numbers >= 0) | (numbers % 1 > 0)).any():
        cell = table.cell(table.frame[name], int(odd.argmax()))
        raise DataError(
            f"An imputation is numbered 0, 1, 2 and so on, not {cell}.", "stack", [name]
        )
    labels, sizes = np.unique(numbers[numbers > 0], return_counts=True)
    if len(labels) < 2:
        message = f"Pooling needs at least two imputations, and {name!r} numbers {len(labels)}."
        raise DataError(message, "stack", [name])
    if (other := sizes != sizes[0]).any():
        raise DataError(
            f"Every imputation must hold every row, but number {labels[0]:g} has {sizes[0]} and "
            f"number {labels[other][0]:g} has {sizes[other][0]}.",
            "stack",
            [name],
        )
    ids = [read_levels(table, own).values for own in map(table.find, BOOKKEEPING[:2]) if own]
    rows = np.lexsort([*ids, numbers])[(numbers == 0).sum() :].reshape(len(labels), -1)
    if any((values[rows] != values[rows[0]]).any() for values in ids):
        raise DataError("The imputations do not hold the same rows, by their IDs.", "stack", [name])
    return rows


def refuse_gaps(columns: Mapping[str, np.ndarray], rows: np.ndarray) -> None:
    """Of the `rows` that are used."""
    if gaps := [name for name, values in columns.items() if np.isnan(values[rows]).any()]:
        raise DataError(
            f"The imputations still have missing values, in {listing(gaps)}. Impute those too, "
            "or leave them out. The original rows must have the number 0.",
            "stack",
            gaps,
        )
