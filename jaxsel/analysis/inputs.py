"""Check a batch of arrays."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxsel.batch.limits import check_size
from jaxsel.errors import DataError, require
from jaxsel.models import Data, Model
from jaxsel.models.data import ROLES


def as_batch(model: Model, x: Any, given: Mapping[str, Any]) -> Data:
    """Arrays with a leading replicate axis. One given without it is shared, and is not copied."""
    given = {name: given[name] for name in ROLES if given.get(name) is not None}
    model.family.check_roles(given)
    x = _numbers("X", x)
    if x.ndim not in (2, 3) or 0 in x.shape:
        raise DataError(f"X must have the shape (replicates, n, p), not {x.shape}.", "shape")
    rows, columns = x.shape[-2:]
    check_size(rows, columns)
    vectors = {
        name: (_codes if ROLES[name].labels else _numbers)(name, values)
        for name, values in given.items()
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
    shape = np.broadcast_shapes(*(values.shape for values in vectors.values()))
    if "exposure" in vectors:
        padding, exposure = vectors.get("weights", 1) == 0, vectors["exposure"]
        if ((exposure <= 0) & ~padding).any():
            raise DataError("exposure must be above zero.", "negative_exposure")
        vectors["exposure"] = np.where(padding, 1.0, exposure)
    data = Data.of(x, **{name: np.broadcast_to(a, shape) for name, a in vectors.items()})
    model.family.check(data)
    vectors = {name: np.broadcast_to(a, (replicates, rows)) for name, a in data.roles().items()}
    return Data(np.broadcast_to(x, (replicates, rows, columns)), **vectors)


def take_replicates(batch: Data, piece: range) -> Data:
    """Some replicates of a batch, in the types that the programs take."""
    part = jax.tree.map(lambda values: values[piece.start : piece.stop], batch)
    return part._replace(**{name: np.asarray(a, float) for name, a in part.numbers().items()})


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


def _codes(name: str, labels: Any) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.dtype.kind in "iu" and labels.size and 0 <= labels.min() <= labels.max() < 2**31:
        return labels.astype(np.int32, copy=False)
    if (labels != labels).any():
        raise DataError(f"{name} has missing values.", "missing")
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.int32)
