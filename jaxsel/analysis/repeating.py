"""Repeat a selection in resamples, by one program that serves the original data too."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsel.analysis.jobs import MeasureInResample, SelectInResample
from jaxsel.analysis.resampling import Resamples, copies_of, units_of
from jaxsel.batch.executor import Work, stream
from jaxsel.batch.limits import check_fits
from jaxsel.batch.padding import Room
from jaxsel.batch.tasks import Task
from jaxsel.data.dataset import Dataset
from jaxsel.models.pattern import Observed
from jaxsel.pytrees import Values
from jaxsel.selection import Method, Selection


class Repeated(NamedTuple):
    """What is kept of the selections, stacked over the resamples."""

    selection: Selection
    absent: Values  # (p,) the columns that are zero throughout the resample
    optimism: dict[str, Values]  # of a bootstrap: performance in it, less that in the original data


class Repeater:
    """One method in one scheme's resamples."""

    def __init__(
        self, dataset: Dataset, method: Method, resamples: Resamples, level: float, seed: int
    ) -> None:
        self._dataset, self._method, self._resamples = dataset, method, resamples
        self._level, self._seed, self._units = level, seed, units_of(dataset)
        copies, rows = copies_of(dataset), dataset.n_used
        size = int(copies[self._units].sum()) * resamples.size // int(copies.sum())
        Task.of(method, dataset.layout, dataset.model, None, level)
        check_fits(method, dataset.layout, dataset.model, size)
        self._model = dataset.model.adapted(Observed(dataset.batch(), resamples=True))
        self._by_count = dataset.model.unit is not None or dataset.data.weights is not None
        length = rows if self._by_count else resamples.size
        self._room, self._imputed = Room(), None
        if dataset.imputer is None:
            room = Room.for_many(max(rows, length), len(dataset.layout.columns))
            self._room = room.allowed(self._model, method)
        else:
            root = stream(seed, resamples.name, "imputation")
            self._imputed = dataset.imputer.in_resamples(root, length, dataset.hardware)
        self._data, self._length = self._room.alone(dataset.data), self._room.rows or length

    @property
    def holds_original(self) -> bool:
        """Whether the data themselves have the shape of a resample."""
        return self._length == len(self._data.y)

    @property
    def preparations(self) -> list[Callable[[], None]]:
        """Steps that compile what the caller will need after `original`."""
        works = [self._measuring] if self._resamples.name == "bootstrap" else []
        return [work.program.prepare for work in (*works, self._searching)]

    def original(self, view: np.ndarray | None) -> Selection:
        """The selection in the data themselves, as `select` finds it."""
        task = self._task(self._method, stream(self._seed), None, self._level, view)
        one = np.zeros(1, np.uint32), self._itself
        found, _ = self._searching.at((task, self._data), one)
        return jax.tree.map(lambda a: a[0], self._room.cropped(found, self._dataset.layout))

    def apparent(self, coef: np.ndarray) -> dict[str, float]:
        """How well coefficients (k,) predict the data themselves."""
        one = self._room.wider(coef[None], self._model.intercepts), self._itself
        return {name: float(a[0]) for name, a in self._measuring.at(self._data, one)[1].items()}

    def run(self) -> Repeated:
        """Select in every resample."""

        def kept(one: tuple, results: tuple[Selection, np.ndarray]) -> Repeated:
            (found, absent), layout, optimism = results, self._dataset.layout, {}
            if self._resamples.name == "bootstrap":
                own, tested = self._measuring.at(self._data, (found.estimates.coef, one[1]))
                optimism = {name: own[name] - tested[name] for name in own}
            found = self._room.cropped(found._replace(summary={}, history=None), layout)
            return Repeated(found, absent[:, : len(layout.columns)], optimism)

        return self._searching.run(kept)

    def _task(self, method: Method, root: Any, common: Any, level: float, view: Any) -> Task:
        layout, model = self._room.layout(self._dataset.layout), self._model
        task = Task.of(method, layout, model, root, shared_root=common)
        return task._replace(level=np.float64(level), view=self._room.view(view, model.intercepts))

    @cached_property
    def _searching(self) -> Work:
        dataset, method, resamples = self._dataset, self._method, self._resamples
        roots = (stream(self._seed, resamples.name, name) for name in (method.name, "shared"))
        view = None if dataset.effects_view() is None else np.eye(len(dataset.columns))
        task = self._task(method.repeated(), next(roots), next(roots), np.nan, view)

        def inputs(piece: range) -> tuple:
            return np.array(piece, np.uint32), self._drawn(piece)

        job, like = SelectInResample(self._model, self._by_count), (np.uint32(0), self._like)
        return Work(job, (task, self._data), inputs, resamples.count, dataset.hardware, like)

    @cached_property
    def _measuring(self) -> Work:
        job, dataset = MeasureInResample(self._model, self._by_count), self._dataset
        coef = self._room.wider(np.zeros(len(dataset.columns)), self._model.intercepts)
        count, like = self._resamples.count, (coef, self._like)
        return Work(job, self._data, self._drawn, count, dataset.hardware, like)

    @property
    def _like(self) -> tuple[np.ndarray, ...]:
        """The shapes of a resample."""
        rows, imputer = np.zeros(self._length, np.int32), self._dataset.imputer
        if imputer is None:
            return (rows,)
        return rows, np.zeros((imputer.count, self._length, self._data.x.shape[1]))

    @property
    def _itself(self) -> tuple[np.ndarray, ...]:
        """The data themselves, as a batch of one resample."""
        data = self._dataset.data
        if not self.holds_original:  # for the measures, which then read only the original
            return tuple(values[None] for values in self._like)
        drawn: np.ndarray = np.arange(len(data.y))
        if self._by_count:
            counted = data.weights is not None and data.cluster is None
            drawn = data.weights if counted else np.ones(len(data.y))
        x = () if data.imputed is None else (data.imputed.x.swapaxes(0, 1)[None].copy(),)
        return self._table([drawn]), *x

    def _table(self, drawn: Sequence[np.ndarray]) -> np.ndarray:
        table = np.full((len(drawn), self._length), 0 if self._by_count else -1, np.int32)
        table[:, : len(drawn[0])] = drawn
        return table

    def _drawn(self, piece: range) -> tuple[np.ndarray, ...]:
        dataset, resamples, imputer = self._dataset, self._resamples, self._dataset.imputer
        # A set that is drawn twice is two sets, which is what a weight of two means.
        table = self._table(
            [
                resamples.counts(j)[self._units] if self._by_count else resamples.units(j)
                for j in piece
            ]
        )
        if imputer is None or self._imputed is None:
            return (table,)
        x, recipe = np.empty((len(piece), *self._like[1].shape)), dataset.recipe
        for place, number, rows in zip(x, piece, table, strict=True):
            variables = imputer.filled(dataset.variables, self._imputed(number, rows))
            failed = any(np.isnan(variable.values).any() for variable in variables.values())
            place[...] = (
                np.nan if failed else recipe.design(recipe.bases(variables)).reshape(place.shape)
            )
        return table, x
