"""Compiled work on the data themselves, and not on replicates of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxsel.analysis.arrays import select_each
from jaxsel.batch.executor import map_replicates, stream
from jaxsel.batch.jobs import Select
from jaxsel.batch.padding import Room
from jaxsel.batch.program import Job
from jaxsel.batch.tasks import Task
from jaxsel.data.dataset import Dataset
from jaxsel.models import Data, Layout
from jaxsel.selection import Fixed, Full, Method, Selection

#: Selects in the data with one method, and reports the given `Task.view` of the coefficients.
Search = Callable[[np.ndarray | None], Selection]


def room_for_one(dataset: Dataset, method: Method | None = None) -> Room:
    """The padding that lets data of nearby shapes share a program."""
    return Room.for_one(*dataset.data.x.shape).allowed(dataset.model, method)


def select_alone(
    dataset: Dataset,
    method: Method,
    level: float,
    seed: int,
    view: np.ndarray | None = None,
    like_full: bool = False,
) -> Selection:
    """One selection, with its history and tests. `like_full` takes the full model's shapes."""
    job, hardware = Select(dataset.specialised(), True, True), dataset.hardware_for_one()
    if method.random or method.lengthy:
        hardware = replace(hardware, effort="brisk")
    room, model = room_for_one(dataset, method), dataset.model
    layout = room.layout(dataset.layout)
    task = Task.of(method, layout, model, stream(seed), level)
    if like_full and Full().centred(layout, model).any():
        task = task._replace(terms=layout.centred(method.centred(layout, model)))
    task = task._replace(view=room.view(view, model.intercepts))
    stacked = select_each(job, task, room.batch(dataset.batch()), hardware)
    return jax.tree.map(lambda values: values[0], room.cropped(stacked, dataset.layout))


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
    if (
        whole := dataset.hardware_for_one().effort == "hasty"
        and len(dataset.columns) < dataset.n_used
    ):
        dataset = replace(dataset, layout=layout)
        if model.centre_products and dataset.centring() is not None:
            view = np.eye(len(dataset.columns))
    for terms, own in zip(models, owns, strict=True):
        if whole:
            part, method, columns = dataset, Fixed(list(terms)), list(range(len(layout.columns)))
        else:
            part = replace(dataset, data=_cut(dataset.data, own, width), layout=Layout.of(width))
            method, columns = Fixed(range(len(own))), own + [-1 - start] * (width - len(own))
        positions = np.append(np.arange(start), np.add(columns, start))
        fits.append((positions, select_alone(part, method, level, 0, view, whole)))
    return fits


def _cut(data: Data, columns: list[int], width: int) -> Data:
    """With only these columns, and zeros up to `width`."""
    x = np.pad(data.x[..., columns], [(0, 0)] * (data.x.ndim - 1) + [(0, width - len(columns))])
    return data._replace(x=x, imputed=data.imputed and _cut(data.imputed, columns, width))
