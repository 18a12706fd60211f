"""Draw resamples of a user's data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jaxsel.batch.executor import stream
from jaxsel.data.dataset import Dataset
from jaxsel.errors import require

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
        copies = copies_of(dataset)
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
        table, ends = np.asarray(rows), copies_of(dataset).cumsum()
        total = ends[-1]
        fits = table.ndim == 2 and table.size and table.dtype.kind in "iu"
        require(
            fits and table.min() >= 0 and table.max() < total,
            f"`rows` must be a table of resamples by positions from 0 to {total - 1}.",
        )

        def counts(number: int) -> np.ndarray:
            return np.bincount(np.searchsorted(ends, table[number], "right"), minlength=len(ends))

        return cls(name, len(table), table.shape[1], table.__getitem__, counts)


def units_of(dataset: Dataset) -> np.ndarray:
    """Each row's unit of resampling."""
    role = dataset.model.unit
    return np.arange(dataset.n_used) if role is None else getattr(dataset.data, role)


def copies_of(dataset: Dataset) -> np.ndarray:
    """How many times each unit is in the data. Repeated rows stay within their cluster."""
    data, units = dataset.data, units_of(dataset)
    copies = np.ones(units.max() + 1, int)
    if data.weights is not None and data.cluster is None:
        copies[units] = data.weights
    return copies


def bootstrap_weights(dataset: Dataset, seed: int) -> Callable[[int], np.ndarray]:
    """For each number of a bootstrap resample, the (n,) frequencies of the rows in it."""
    data, units = dataset.data, units_of(dataset)
    counts = Resamples.draw(dataset, "bootstrap", 1, 1.0, seed).counts
    within = 1.0 if data.cluster is None or data.weights is None else data.weights
    return lambda number: counts(number)[units] * within
