"""The sizes past which work is refused."""

from numbers import Integral

from jaxsel.errors import DataError, require
from jaxsel.models import Layout, Model
from jaxsel.selection import Method

MAX_COLUMNS = 1_000
MAX_CELLS = 250_000_000  # rows times columns in one data set
MAX_REPLICATES = 10_000_000


def check_size(rows: int, columns: int) -> None:
    """Refuse a data set past the stated limits."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"A data set of {rows:,} rows and {columns:,} columns is past the limits of "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Each copy of it takes "
            f"{8 * rows * columns / 1e9:,.2g} GB of memory, and a fit needs several.",
            "too_large",
        )


def check_replicates(name: str, count: object, least: int = 1) -> None:
    """Refuse a number of replicates or resamples that is not a whole number within the limits."""
    fits = isinstance(count, Integral) and least <= int(count) <= MAX_REPLICATES
    require(
        fits, f"`{name}` must be a whole number from {least} to {MAX_REPLICATES:,}, not {count!r}."
    )


def check_fits(method: Method, layout: Layout, model: Model, rows: int) -> None:
    """Refuse a method that starts from a model with no fewer coefficients than there are rows."""
    width = int(method.offered(layout)[layout.arrays.of_column].sum()) + model.intercepts
    if method.needs_full_fit and width >= rows:
        raise DataError(
            f"The method {method.name!r} fits all {width} coefficients together, which needs more "
            f"than the {rows} rows that there are. Use fewer terms, forward selection or SSVS.",
            "too_many_columns",
        )
