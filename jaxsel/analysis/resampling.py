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
    """`count` resamples, each of `size` units: rows, or whole matched sets."""

    name: str
    count: int
    size: int
    units: Callable[[int], np.ndarray]

    @classmethod
    def draw(
        cls, dataset: Dataset, name: str, count: int, fraction: float, seed: int
    ) -> "Resamples":
        """Resamples of one scheme. Each depends only on the seed, the scheme and its number."""
        total = _unit_count(dataset)
        size = total if name == "bootstrap" else round(fraction * total)
        require(size >= 2, f"A fraction of {fraction} leaves fewer than two rows or sets.")
        root = stream(seed, name).tolist()

        def units(number: int) -> np.ndarray:
            return np.random.default_rng([*root, number]).choice(total, size, name != "subsample")

        return cls(name, count, size, units)

    @classmethod
    def given(cls, dataset: Dataset, name: str, rows: object) -> "Resamples":
        """Resamples by their positions among the complete rows, or among the matched sets."""
        table, total = np.asarray(rows), _unit_count(dataset)
        fits = table.ndim == 2 and table.size and table.dtype.kind in "iu"
        require(
            fits and table.min() >= 0 and table.max() < total,
            f"`rows` must be a table of resamples by positions from 0 to {total - 1}.",
        )
        return cls(name, len(table), table.shape[1], table.__getitem__)


def _units(dataset: Dataset) -> np.ndarray | None:
    """Each row's unit of resampling, where that is not the row itself."""
    role = dataset.model.family.unit
    return None if role is None else getattr(dataset.data, role)


def _unit_count(dataset: Dataset) -> int:
    return dataset.n_used if (units := _units(dataset)) is None else int(units.max()) + 1


def select_in_resamples(dataset: Dataset, method: Method, resamples: Resamples, seed: int) -> Work:
    """The work that gives a `Resample`, stacked over the resamples."""
    layout, units, total = dataset.layout, _units(dataset), _unit_count(dataset)
    check_fits(method, layout, dataset.model, dataset.n_used * resamples.size // total)

    model = dataset.model.adapted(Observed(dataset.batch(), resamples=True))
    root, common = (stream(seed, resamples.name, name) for name in (method.name, "shared"))
    task = Task.of(method.repeated(), layout, model, root, shared_root=common)
    data, length = dataset.data, resamples.size if units is None else dataset.n_used
    width, room = data.x.shape[1], length
    if may_pad(model, method) and (rows := rows_for_many(dataset.n_used, width)):
        data, room = padded_alone(data, rows), rows_for_many(length, width) or length

    def inputs(piece: range) -> tuple[np.ndarray, np.ndarray]:
        drawn = [resamples.units(number) for number in piece]
        if units is not None:  # a set drawn twice is two sets, which is what a weight of two means
            drawn = [np.bincount(sets, minlength=total)[units] for sets in drawn]
        table = np.full((len(piece), room), -1 if units is None else 0, np.int32)
        table[:, :length] = drawn
        return np.array(piece, np.uint32), table

    job = SelectInResample(model)
    return Work(job, (task, data), inputs, resamples.count, dataset.hardware)
