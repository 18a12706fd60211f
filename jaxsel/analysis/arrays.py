"""Arrays in, NumPy out: fit or select in many data sets at once."""

from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from jaxsel.analysis.batch_result import BatchResult
from jaxsel.analysis.inputs import as_batch, take_replicates
from jaxsel.batch.executor import map_replicates, stream
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.jobs import Select, check_fits
from jaxsel.errors import require
from jaxsel.models import Data, Layout, Model
from jaxsel.models.factory import make_model, specialise
from jaxsel.options import BatchOptions, ModelOptions, among, takes_options
from jaxsel.selection import Full, Method


@takes_options
def select_batch(
    X: ArrayLike, y: ArrayLike, *, method: Method, **options: Unpack[BatchOptions]
) -> BatchResult:
    """Apply a selection method to each replicate.

    Parameters
    ----------
    X : (replicates, n, p)
        Covariates, with no intercept column. Any array given without the replicate axis is
        shared by all replicates.
    y : (replicates, n)
        The outcome: 0 or 1 (the event, for Cox), or any number for the linear family.
    method
        Such as ``Backward(alpha=0.05)``.
    """
    model = make_model(**among(ModelOptions, options))
    batch = as_batch(model, X, y, options["time"], options["strata"], options["weights"])
    columns, names = batch.x.shape[2], options["names"]
    if names is not None:
        require(
            len(names) == columns, f"X has {columns} columns, but there are {len(names)} names."
        )
    layout = Layout.of(columns if names is None else names, options["terms"], options["forced"])
    hardware = Hardware.find(options["device"], options["workers"], options["chunk_size"])
    return select_each(batch, layout, model, method, hardware, options["seed"], options["history"])


@takes_options
def fit_batch(X: ArrayLike, y: ArrayLike, **options: Unpack[BatchOptions]) -> BatchResult:
    """Fit the full model to each replicate. Takes the options of `select_batch`, less `method`."""
    return select_batch(X, y, method=Full(), **options)


def select_each(
    batch: Data,
    layout: Layout,
    model: Model,
    method: Method,
    hardware: Hardware,
    seed: int = 0,
    history: bool = False,
) -> BatchResult:
    """`select_batch`, for inputs that have been checked."""
    require(
        isinstance(method, Method), f"`method` must be such as jaxsel.Backward(), not {method!r}."
    )
    replicates, rows, _ = batch.x.shape
    check_fits(method, layout, model, rows)
    selector = method.selector(layout, model)
    stacked = map_replicates(
        Select(replace(model, family=specialise(model.family, batch)), history),
        (selector, layout.arrays, stream(seed)),
        lambda piece: (take_replicates(batch, piece), np.array(piece, np.uint32)),
        replicates,
        hardware,
    )
    return BatchResult.of(stacked, layout, model)
