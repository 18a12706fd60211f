"""Rows of weight zero and columns that are no candidates: one program serves data of many shapes.

Padding changes only the order of sums. How much there is depends on nothing but a data set's shape
and a replicate's number, so that more replicates never change the digits of earlier ones.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsel.batch.hardware import aligned_empty
from jaxsel.batch.identity import identify
from jaxsel.models import Data, Layout, Model
from jaxsel.selection import Method, Selection

_MOST_CELLS = 2**18  # beyond which computing, not compiling, is what takes the time
_MOST_COLUMNS = 127  # that are padded
_LEAST_ROWS, _LEAST_ROWS_IF_WIDE = 512, 128
_FINE_STEPS = 8  # in each doubling
_GRID_STEP = 4
_NEAR_WIDTHS = range(11, 16)  # with an intercept, these fill two vector registers alike
_COMPILING = 30_000_000  # takes about as long as applying a few methods to this many cells
_WEIGHTED = 1.2  # the cost of a row that has a weight
_FEWEST_SHARED = 32


class Room(NamedTuple):
    """The rows and the covariate columns of a program. None leaves them as they are."""

    rows: int | None = None
    columns: int | None = None

    @classmethod
    def for_one(cls, rows: int, columns: int) -> "Room":
        """For a program that is run once or twice."""
        if rows * columns > _MOST_CELLS:
            return cls()
        least = _LEAST_ROWS if columns <= _MOST_COLUMNS else _LEAST_ROWS_IF_WIDE
        return cls(max(least, _power_of_two(rows)), _columns(columns, 16))

    @classmethod
    def for_many(cls, rows: int, columns: int) -> "Room":
        """For many resamples: at most an eighth more rows, and three more columns."""
        if rows * columns > _MOST_CELLS:
            return cls()
        step = max(1, _power_of_two(rows) // (2 * _FINE_STEPS))
        return cls(-(-rows // step) * step, _columns(columns, 4))

    @classmethod
    def for_study(
        cls, rows: int, columns: int, rows_vary: bool, columns_vary: bool
    ) -> tuple["Room", int]:
        """For a scenario whose grid may vary its shape, and the first replicates that use that.

        They are as many as waste the time of one compilation. Later ones are worth a program of
        their own, so a large study loses little and a small one never waits for it.
        """

        def cost(width: int) -> float:
            return max(width, width**2 / 20)

        room = cls(None, _NEAR_WIDTHS[-1] if columns in _NEAR_WIDTHS else None)
        if rows_vary or columns_vary:
            step = max(16, _power_of_two(columns + 1))
            room = cls(cls.grid_rows(rows), _columns(columns, step) if columns_vary else None)
        padded = (rows if room.rows is None else _WEIGHTED * room.rows) * cost(
            room.columns or columns
        )
        shared = int(_COMPILING / max(padded - rows * cost(columns), 1e-3))
        return room, shared if shared >= _FEWEST_SHARED else 0

    @staticmethod
    def grid_rows(rows: int) -> int:
        """The rows that `for_study` gives in a grid."""
        capacity = _LEAST_ROWS
        while capacity < rows:
            capacity *= _GRID_STEP
        return capacity

    def allowed(self, model: Model, method: Method | None = None) -> "Room":
        """As much of it as would go unnoticed. A user's own code is never shown any padding."""
        if (method is not None and not method.pads) or not model.family.takes("weights"):
            return Room()
        kinds: tuple[Any, Any] = type(model.family), type(method)
        if not _ours(*kinds):
            return Room()
        return self if method is None or method.pads_columns else Room(self.rows)

    def layout(self, layout: Layout) -> Layout:
        """With the new columns as terms that no method is offered."""
        return layout if self.columns is None else layout.padded(self.columns)

    def batch(self, data: Data, chunk: int | None = None) -> Data:
        """A padded batch, with room for `chunk` replicates.

        New rows copy the first, so that they are as far from overflowing as the data are. New
        columns are zero.
        """
        data = data._replace(x=self.wider(data.x))
        if data.imputed is not None:
            data = data._replace(imputed=data.imputed._replace(x=self.wider(data.imputed.x)))
        if self.rows is None:
            return data
        (count, real), rows = data.y.shape, self.rows

        def longer(values: np.ndarray) -> np.ndarray:
            result = aligned_empty((chunk or count, rows, *values.shape[2:]), values.dtype)
            result[:count, :real], result[:count, real:] = values, values[:, :1]
            return result

        weights = np.ones((count, real)) if data.weights is None else data.weights
        data = jax.tree.map(longer, data._replace(weights=np.asarray(weights, float)))
        data.weights[:, real:] = 0
        return data

    def alone(self, data: Data) -> Data:
        """`batch`, for one data set."""
        batch = self.batch(jax.tree.map(lambda values: values[None], data))
        return jax.tree.map(lambda values: values[0], batch)

    def wider(self, values: np.ndarray, intercepts: int = 0) -> np.ndarray:
        """Values whose last axis runs over the columns, with zeros for the new ones."""
        if self.columns is None or (width := values.shape[-1]) == self.columns + intercepts:
            return values
        result = aligned_empty((*values.shape[:-1], self.columns + intercepts))
        result[..., :width], result[..., width:] = values, 0.0
        return result

    def view(self, view: np.ndarray | None, intercepts: int) -> np.ndarray | None:
        """A `Task.view` that leaves the new columns as they are."""
        if view is None or self.columns is None:
            return view
        whole = np.eye(self.columns + intercepts)
        whole[: len(view), : len(view)] = view
        return whole

    def cropped(self, found: Selection, layout: Layout) -> Selection:
        """Stacked selections, for the `layout` as it was."""
        if self.columns is None:
            return found
        return found.cropped(self.columns - len(layout.terms), self.columns - len(layout.columns))


@lru_cache(maxsize=64)
def _ours(family: Any, method: Any) -> bool:
    return identify((family, method)).ours


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _columns(columns: int, step: int) -> int | None:
    """With an intercept, they are a multiple of `step`."""
    return -(-(columns + 1) // step) * step - 1 if columns <= _MOST_COLUMNS else None
