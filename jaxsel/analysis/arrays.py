"""Arrays in, NumPy out: fit or select in many data sets at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxsel.analysis.batch_result import BatchResult
from jaxsel.analysis.inputs import as_batch, take_replicates
from jaxsel.batch.executor import map_replicates, stream
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.jobs import Select, check_fits, footprint
from jaxsel.errors import require
from jaxsel.models import Data, Family, Layout, Model
from jaxsel.models.factory import make_model, specialise
from jaxsel.models.families import Ties
from jaxsel.models.terms import TermName
from jaxsel.selection import Full, Method


def select_batch(
    X: ArrayLike,
    y: ArrayLike,
    *,
    method: Method,
    family: str | Family = "logistic",
    time: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    terms: Mapping[str, Sequence[TermName]] | None = None,
    forced: Iterable[TermName] = (),
    intercept: bool = True,
    ties: Ties = "efron",
    firth: bool = False,
    robust: bool = False,
    on_separation: str = "stop",
    seed: int = 0,
    history: bool = False,
    device: str | None = None,
    workers: int | None = None,
    chunk_size: int | None = None,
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
    family
        ``"logistic"``, ``"linear"``, ``"cox"``, ``"conditional_logistic"``, or a `Family`.
    time, strata, weights : (replicates, n)
        Cox follow-up times; Cox strata or matched sets; frequency weights, zero for padding.
    names
        The columns' names. Default: x1, x2 and so on. A term ``a:b`` is an interaction.
    terms
        Groups of columns that move together, such as ``{"stage": [2, 3]}``.
    forced
        Terms, by name or position, that are in every model.
    firth, robust
        Firth's penalised likelihood; sandwich standard errors.
    on_separation
        ``"stop"`` leaves a separated replicate without a result. ``"continue"`` carries on from
        the last iterate. The status says so either way.
    seed
        For SSVS. A replicate's draws depend only on the seed and on its position.
    history
        Keep each replicate's steps or draws.
    device, workers, chunk_size
        ``"cpu"`` or ``"gpu"``; threads; replicates in one call. The last two change no result.
    """
    model = make_model(family, ties, intercept, firth, robust, on_separation)
    batch = as_batch(model, X, y, time, strata, weights)
    columns = batch.x.shape[2]
    if names is not None:
        require(
            len(names) == columns, f"X has {columns} columns, but there are {len(names)} names."
        )
    layout = Layout.of(columns if names is None else names, terms, forced)
    hardware = Hardware.find(device, workers, chunk_size)
    return select_each(batch, layout, model, method, hardware, seed, history)


def fit_batch(X: ArrayLike, y: ArrayLike, **options: Any) -> BatchResult:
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
    replicates, rows, columns = batch.x.shape
    check_fits(method, layout, model, rows)
    selector = method.selector(layout, model)
    stacked = map_replicates(
        Select(replace(model, family=specialise(model.family, batch)), history),
        (selector, layout.arrays, stream(seed)),
        lambda piece: (take_replicates(batch, piece), np.array(piece, np.uint32)),
        replicates,
        footprint(rows, columns, selector, history),
        hardware,
    )
    return BatchResult.of(stacked, layout, model)
