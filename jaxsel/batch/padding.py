"""Rows of weight zero, which let one compiled program serve data sets of many sizes.

Padding changes only the order of sums. How much there is depends on nothing but a data set's shape
and a replicate's number, so that more replicates never change the digits of earlier ones.
"""

import jax
import numpy as np

from jaxsel.batch.hardware import aligned_empty
from jaxsel.batch.identity import identify
from jaxsel.models import Data, Model
from jaxsel.selection import Method

_MOST_CELLS = 2**18  # beyond which computing, not compiling, is what takes the time
_LEAST_ROWS = 256
_FINE_STEPS = 8  # in each doubling
_GRID_ROWS, _GRID_STEP = 512, 4
_COMPILING = 10_000_000  # takes about as long as applying a few methods to this many cells
_WEIGHTED = 1.2  # the cost of a row that has a weight
_FEWEST_SHARED = 32


def may_pad(model: Model, method: Method | None = None) -> bool:
    """Whether padding would go unnoticed. A user's own code is never shown any."""
    if (method is not None and not method.pads) or not model.family.takes("weights"):
        return False
    return identify((type(model.family), type(method))).ours


def rows_for_one(rows: int, columns: int) -> int | None:
    """The rows of a program that is run once or twice: the next power of two."""
    if rows * columns > _MOST_CELLS:
        return None
    return max(_LEAST_ROWS, 1 << (rows - 1).bit_length())


def rows_for_many(rows: int, columns: int) -> int | None:
    """The rows of a program that is run for many resamples: at most an eighth more."""
    if rows * columns > _MOST_CELLS:
        return None
    step = max(1, (1 << (rows - 1).bit_length()) // (2 * _FINE_STEPS))
    return -(-rows // step) * step


def rows_for_grid(rows: int, columns: int) -> tuple[int, int]:
    """The rows of a program for a grid of sizes, and the number of first replicates that use it.

    They are as many as waste the time of one compilation. Later ones are worth a program of their
    own, so a large study loses little and a small one never waits for it.
    """
    capacity = _GRID_ROWS
    while capacity < rows:
        capacity *= _GRID_STEP
    shared = int(_COMPILING / ((_WEIGHTED * capacity - rows) * max(columns, columns**2 / 20)))
    return capacity, shared if shared >= _FEWEST_SHARED else 0


def padded(data: Data, rows: int | None, chunk: int | None = None) -> Data:
    """A batch with `rows` rows, if that is given, and with room for `chunk` replicates.

    The new rows copy the first, so that they are as far from overflowing as the data are.
    """
    if rows is None:
        return data
    count, real = data.y.shape

    def longer(values: np.ndarray) -> np.ndarray:
        result = aligned_empty((chunk or count, rows, *values.shape[2:]), values.dtype)
        result[:count, :real], result[:count, real:] = values, values[:, :1]
        return result

    weights = np.ones((count, real)) if data.weights is None else data.weights
    data = jax.tree.map(longer, data._replace(weights=np.asarray(weights, float)))
    data.weights[:, real:] = 0
    return data


def padded_alone(data: Data, rows: int | None) -> Data:
    """`padded`, for one data set."""
    batch = padded(jax.tree.map(lambda values: values[None], data), rows)
    return jax.tree.map(lambda values: values[0], batch)
