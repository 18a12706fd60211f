"""Arrays in, NumPy out: fit or select in many data sets at once."""

from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from jaxsel.analysis.batch_result import BatchResult
from jaxsel.analysis.inputs import as_batch, take_replicates
from jaxsel.batch.executor import map_replicates, stream
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.jobs import Select
from jaxsel.batch.limits import check_fits
from jaxsel.batch.tasks import Task
from jaxsel.errors import require
from jaxsel.models import Data, Layout
from jaxsel.models.factory import make_model
from jaxsel.models.pattern import Observed
from jaxsel.options import BatchOptions, ModelOptions, among, takes_options
from jaxsel.selection import Full, Method, Selection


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
    model = make_model(
        **among(ModelOptions, options), roles=[k for k, v in options.items() if v is not None]
    )
    batch = as_batch(model, X, {**options, "y": y})
    columns, names = batch.x.shape[2], options["names"]
    if names is not None:
        require(
            len(names) == columns, f"X has {columns} columns, but there are {len(names)} names."
        )
    layout = Layout.of(columns if names is None else names, options["terms"], options["forced"])
    hardware = Hardware.find(options["device"], options["workers"], options["chunk_size"])
    hardware = replace(hardware, effort="full")
    task = Task.of(method, layout, model, stream(options["seed"]), options["level"])
    check_fits(method, layout, model, batch.x.shape[1])
    job = Select(model.adapted(Observed(batch)), options["history"])
    return BatchResult.of(select_each(job, task, batch, hardware), layout, job, task.level)


@takes_options
def fit_batch(X: ArrayLike, y: ArrayLike, **options: Unpack[BatchOptions]) -> BatchResult:
    """Fit the full model to each replicate. Takes the options of `select_batch`, less `method`."""
    return select_batch(X, y, method=Full(), **options)


def select_each(job: Select, task: Task, batch: Data, hardware: Hardware) -> Selection:
    """Stacked over the replicates of a batch that has been checked."""
    return map_replicates(
        job,
        task,
        lambda piece: (take_replicates(batch, piece), np.array(piece, np.uint32)),
        len(batch.x),
        hardware,
    )
