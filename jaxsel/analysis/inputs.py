"""Check a batch of arrays."""

from typing import Any

import jax
import numpy as np

from jaxsel.batch.jobs import check_size
from jaxsel.errors import DataError, require
from jaxsel.models import Data, Family, Model
from jaxsel.models.factory import check_roles


def as_batch(model: Model, x: Any, y: Any, time: Any, strata: Any, weights: Any) -> Data:
    """Arrays with a leading replicate axis. One given without it is shared, and is not copied."""
    family = model.family
    check_roles(family, time, strata)
    x = _numbers("X", x)
    if x.ndim not in (2, 3) or 0 in x.shape:
        raise DataError(f"X must have the shape (replicates, n, p), not {x.shape}.", "shape")
    rows, columns = x.shape[-2:]
    check_size(rows, columns)
    given = {"y": y, "time": time, "strata": strata, "weights": weights}
    vectors = {
        name: _codes(values) if name == "strata" else _numbers(name, values)
        for name, values in given.items()
        if values is not None
    }
    require("y" in vectors, "The outcome `y` is missing.")
    stacked = [a for a in vectors.values() if a.ndim == 2]
    replicates = len(x) if x.ndim == 3 else len(stacked[0]) if stacked else 1
    for name, values in vectors.items():
        if values.shape not in ((rows,), (replicates, rows)) or not replicates:
            raise DataError(
                f"To go with X, {name} needs the shape {(replicates, rows)}, not {values.shape}.",
                "shape",
            )
    _check_values(family, vectors)
    vectors = {name: np.broadcast_to(a, (replicates, rows)) for name, a in vectors.items()}
    return Data(np.broadcast_to(x, (replicates, rows, columns)), **vectors)


def take_replicates(batch: Data, piece: range) -> Data:
    """Some replicates of a batch, in the types that the programs take."""
    part = jax.tree.map(lambda values: values[piece.start : piece.stop], batch)
    floats = jax.tree.map(lambda values: np.asarray(values, float), part._replace(strata=None))
    return floats._replace(strata=part.strata)


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        masked = np.ma.isMaskedArray(values)
        array = np.asarray(values.astype(float).filled(np.nan) if masked else values)
        if array.dtype.kind in "biuf":
            return array
        if array.dtype.kind == "O":
            return array.astype(float)
    except (TypeError, ValueError):
        pass
    raise DataError(f"{name} must be a rectangular array of real numbers.", "not_numeric")


def _codes(labels: Any) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.dtype.kind in "iu" and labels.size and 0 <= labels.min() <= labels.max() < 2**31:
        return labels.astype(np.int32, copy=False)
    if (labels != labels).any():
        raise DataError("strata has missing values.", "missing")
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.int32)


def _check_values(family: Family, vectors: dict[str, np.ndarray]) -> None:
    y = vectors["y"]
    if family.binary and y.dtype != bool:
        odd = y[(y != 0) & (y != 1)]
        if len(odd := odd[np.isfinite(odd)]):
            raise DataError(
                f"y must be 0 or 1 in the {family.name} family, but it holds {odd[0]:g}. "
                "Pass `y == value` for the value that is the event.",
                "ambiguous_event",
            )
    for name in ("time", "weights"):
        if name in vectors and (vectors[name] < 0).any():
            raise DataError(f"{name} has negative values.", f"negative_{name}")
