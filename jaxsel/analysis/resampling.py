"""Draw resamples of a user's data, and repeat a selection in each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jaxsel.analysis.jobs import SelectInResample
from jaxsel.batch.executor import Work, stream
from jaxsel.batch.jobs import Task, check_fits
from jaxsel.batch.padding import may_pad, padded_alone, rows_for_many
from jaxsel.data.dataset import Dataset
from jaxsel.errors import require
from jaxsel.models.pattern import Observed
from jaxsel.selection import Method

Scheme = Literal["bootstrap", "m_of_n", "subsample", "wallisch"]


@dataclass(frozen=True)
class Resamples:
    """`count` resamples, each of `size` units: rows, whole matched sets or whole clusters."""

    name: str
    count: int
    size: int
    units: Callable[[int], np.ndarray]  # the positions that are drawn
    counts: Callable[[int], np.ndarray]  # how often each unit is

    @classmethod
    def draw(
        cls, dataset: Dataset, name: str, count: int, fraction: float, seed: int
    ) -> "Resamples":
        """Resamples of one scheme. Each depends only on the seed, the scheme and its number."""
        copies = _copies(dataset)
        total = int(copies.sum())
        size = total if name == "bootstrap" else round(fraction * total)
        require(
            size >= 2, f"A fraction of {fraction} leaves fewer than two rows, sets or clusters."
        )
        root = stream(seed, name).tolist()

        def units(number: int) -> np.ndarray:
            return np.random.default_rng([*root, number]).choice(total, size, name != "subsample")

        def counts(number: int) -> np.ndarray:
            if total == len(copies):
                return np.bincount(units(number), minlength=total)
            generator = np.random.default_rng([*root, number])
            if name == "subsample":
                return generator.multivariate_hypergeometric(copies, size)
            return generator.multinomial(size, copies / total)

        return cls(name, count, size, units, counts)

    @classmethod
    def given(cls, dataset: Dataset, name: str, rows: object) -> "Resamples":
        """Resamples by their positions among the complete rows, the sets or the clusters.

        A row with a frequency has that many positions.
        """
        table, ends = np.asarray(rows), _copies(dataset).cumsum()
        total = ends[-1]
        fits = table.ndim == 2 and table.size and table.dtype.kind in "iu"
        require(
            fits and table.min() >= 0 and table.max() < total,
            f"`rows` must be a table of resamples by positions from 0 to {total - 1}.",
        )

        def counts(number: int) -> np.ndarray:
            return np.bincount(np.searchsorted(ends, table[number], "right"), minlength=len(ends))

        return cls(name, len(table), table.shape[1], table.__getitem__, counts)


def _units(dataset: Dataset) -> np.ndarray:
    """Each row's unit of resampling."""
    role = dataset.model.unit
    return np.arange(dataset.n_used) if role is None else getattr(dataset.data, role)


def _copies(dataset: Dataset) -> np.ndarray:
    """How many times each unit is in the data. Repeated rows stay within their cluster."""
    data, units = dataset.data, _units(dataset)
    copies = np.ones(units.max() + 1, int)
    if data.weights is not None and data.cluster is None:
        copies[units] = data.weights
    return copies


def bootstrap_weights(dataset: Dataset, seed: int) -> Callable[[int], np.ndarray]:
    """For each number of a bootstrap resample, the (n,) frequencies of the rows in it."""
    data, units = dataset.data, _units(dataset)
    counts = Resamples.draw(dataset, "bootstrap", 1, 1.0, seed).counts
    within = 1.0 if data.cluster is None or data.weights is None else data.weights
    return lambda number: counts(number)[units] * within


def select_in_resamples(dataset: Dataset, method: Method, resamples: Resamples, seed: int) -> Work:
    """The work that gives a `Resample`, stacked over the resamples."""
    layout, units, copies = dataset.layout, _units(dataset), _copies(dataset)
    by_count = dataset.model.unit is not None or dataset.data.weights is not None
    rows = int(copies[units].sum())
    check_fits(method, layout, dataset.model, rows * resamples.size // int(copies.sum()))

    model = dataset.model.adapted(Observed(dataset.batch(), resamples=True))
    root, common = (stream(seed, resamples.name, name) for name in (method.name, "shared"))
    task = Task.of(method.repeated(), layout, model, root, shared_root=common)
    data, length = dataset.data, dataset.n_used if by_count else resamples.size
    width, room = data.x.shape[1], length
    imputed = None
    if (imputer := dataset.imputer) is not None:
        imputed = imputer.in_resamples(
            stream(seed, resamples.name, "imputation"), length, dataset.hardware
        )
    elif may_pad(model, method) and (padded := rows_for_many(dataset.n_used, width)):
        data, room = padded_alone(data, padded), rows_for_many(length, width) or length

    def inputs(piece: range) -> tuple[np.ndarray, ...]:
        # A set that is drawn twice is two sets, which is what a weight of two means.
        drawn = [resamples.counts(j)[units] if by_count else resamples.units(j) for j in piece]
        table = np.full((len(piece), room), 0 if by_count else -1, np.int32)
        table[:, :length] = drawn
        if imputer is None or imputed is None:
            return np.array(piece, np.uint32), table
        x = np.empty((len(piece), imputer.count, length, width))
        for place, number, rows in zip(x, piece, table, strict=True):
            variables = imputer.filled(dataset.variables, imputed(number, rows))
            failed = any(np.isnan(variable.values).any() for variable in variables.values())
            recipe = dataset.recipe
            place[...] = (
                np.nan if failed else recipe.design(recipe.bases(variables)).reshape(place.shape)
            )
        return np.array(piece, np.uint32), table, x

    job = SelectInResample(model, by_count)
    return Work(job, (task, data), inputs, resamples.count, dataset.hardware)
