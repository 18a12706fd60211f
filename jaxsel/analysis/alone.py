"""Compiled work on the data themselves, and not on replicates of them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxsel.analysis.arrays import select_each
from jaxsel.batch.executor import map_replicates, stream
from jaxsel.batch.jobs import Select, Task
from jaxsel.batch.padding import may_pad, padded, padded_alone, rows_for_one
from jaxsel.batch.program import Job
from jaxsel.data.dataset import Dataset
from jaxsel.models import Data, Layout
from jaxsel.selection import Fixed, Full, Method, Selection


def select_alone(dataset: Dataset, method: Method, task: Task) -> Selection:
    """One selection, with its history and tests."""
    job, hardware = Select(dataset.specialised(), True, True), dataset.hardware_for_one()
    hardware = replace(hardware, hasty=hardware.hasty and not (method.random or method.lengthy))
    rows = rows_for_one(*dataset.data.x.shape) if may_pad(job.model, method) else None
    stacked = select_each(job, task, padded(dataset.batch(), rows), hardware)
    return jax.tree.map(lambda values: values[0], stacked)


def padded_for_one(dataset: Dataset) -> Data:
    """The data, with the rows of weight zero that let nearby sizes share a program."""
    rows = rows_for_one(*dataset.data.x.shape) if may_pad(dataset.model) else None
    return padded_alone(dataset.data, rows)


def compute_alone(dataset: Dataset, job: Job, data: Data, one: Any) -> Any:
    """``job(data, one)``."""
    batch = jax.tree.map(lambda values: np.asarray(values)[None], one)
    stacked = map_replicates(job, data, lambda _: batch, 1, dataset.hardware_for_one())
    return jax.tree.map(lambda values: values[0], stacked)


def fit_submodels(
    dataset: Dataset, models: Sequence[Collection[str]], level: float
) -> list[tuple[np.ndarray, Selection]]:
    """Fit each set of terms with no others, forced or not.

    Each fit comes with the position in `dataset.columns` of each of its coefficients, or -1.
    Small data reuse the program of the full model. Others are cut down to the columns needed.
    """
    layout, model = replace(dataset.layout, forced=()), dataset.model
    start, fits = model.intercepts, []
    owns = [[j for term in terms for j in layout.terms[term]] for terms in models]
    width, view = max(map(len, owns), default=0), None
    if whole := dataset.hardware_for_one().hasty and len(dataset.columns) < dataset.n_used:
        full = Task.of(Full(), layout, model, stream(0), level)
        if model.centre_products and dataset.centring() is not None:
            view = np.eye(len(dataset.columns))
    for terms, own in zip(models, owns, strict=True):
        if whole:
            part, method, columns = dataset, Fixed(list(terms)), list(range(len(layout.columns)))
        else:
            part = replace(dataset, data=_cut(dataset.data, own, width), layout=Layout.of(width))
            method, columns = Fixed(range(len(own))), own + [-1 - start] * (width - len(own))
        task = Task.of(method, layout if whole else part.layout, model, stream(0), level)
        if whole and full.terms.centring is not None:
            task = task._replace(terms=layout.centred(method.centred(layout, model)))
        positions = np.append(np.arange(start), np.add(columns, start))
        fits.append((positions, select_alone(part, method, task._replace(view=view))))
    return fits


def _cut(data: Data, columns: list[int], width: int) -> Data:
    """With only these columns, and zeros up to `width`."""
    x = np.pad(data.x[..., columns], [(0, 0)] * (data.x.ndim - 1) + [(0, width - len(columns))])
    return data._replace(x=x, imputed=data.imputed and _cut(data.imputed, columns, width))
