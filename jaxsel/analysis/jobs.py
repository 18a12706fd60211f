"""The compiled work behind the analyses of one data set, which every replicate shares."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.batch.executor import replicate_key
from jaxsel.batch.jobs import Select, SelectEach
from jaxsel.batch.tasks import Task, Tasks
from jaxsel.models import Data, Model
from jaxsel.models.data import weighted
from jaxsel.models.performance import calibration, linear_predictor, performance
from jaxsel.selection import Selection
from jaxsel.simulate.null import NullScheme, null_data


@dataclass(frozen=True)
class _InResample:
    """A resample is its rows or else, `by_count`, how often each was drawn; then any imputations.

    If the data have weights, a row of -1 is padding. Imputations are (m, n, p).
    """

    model: Model
    by_count: bool

    def resample(self, original: Data, drawn: Array, *imputations: Array) -> Data:
        """Its data."""
        if self.by_count:
            data = original._replace(weights=drawn.astype(float))
            if original.cluster is None:
                return data
            weights = weighted(data.weights, original.weights)
            return data._replace(weights=weights, draws=data.weights)
        rows = jnp.where(drawn < 0, drawn[0], drawn)
        data = original.take(rows)._replace(origin=rows)
        if data.weights is not None:
            data = data._replace(weights=data.weights * (drawn >= 0))
        for x in imputations:
            data = data._replace(imputed=Data(x.swapaxes(0, 1), None))
        return data


@dataclass(frozen=True)
class SelectInResample(_InResample):
    """Each replicate is its number and a resample. Also gives the (p,) columns that it lacks."""

    def __call__(self, shared: tuple[Task, Data], one: tuple) -> tuple[Selection, Array]:
        (task, original), (number, resample) = shared, one
        data = self.resample(original, *resample)
        zero = data.x == 0 if data.imputed is None else (data.imputed.x == 0).all(axis=1)
        absent = (zero | (resample[0] == 0)[:, None] if self.by_count else zero).all(axis=0)
        return Select(self.model, history=True, tested=True)(task, (data, number)), absent


@dataclass(frozen=True)
class MeasureInResample(_InResample):
    """Each replicate is coefficients and a resample. Gives measures in it, and in the original."""

    def __call__(self, original: Data, one: tuple) -> list[dict[str, Array]]:
        coef, resample = one
        both = [
            data._replace(origin=None, draws=None)
            for data in (self.resample(original, *resample), original)
        ]
        if jax.tree.map(jnp.shape, both[0]) != jax.tree.map(jnp.shape, both[1]):
            return [_measures(data, self.model, coef) for data in both]
        # Data of one shape share the code, which then compiles in half the time.
        stacked = jax.tree.map(lambda *values: jnp.stack(values), *both)
        found = lax.map(lambda data: _measures(data, self.model, coef), stacked)
        return [{name: values[j] for name, values in found.items()} for j in range(2)]


def _measures(data: Data, model: Model, coef: Array) -> dict[str, Array]:
    """Averaged over any imputations."""
    if data.imputed is not None:
        each = lax.map(lambda one: _measures(one, model, coef), data.completed())
        return {name: values.mean() for name, values in each.items()}
    slope = calibration(data, model, linear_predictor(data, model, coef))["calibration_slope"]
    return performance(data, model, coef) | {"calibration_slope": slope}


@dataclass(frozen=True)
class SelectInNull:
    """Each replicate is its number. The stream draws the null outcomes."""

    select: SelectEach
    scheme: NullScheme

    def __call__(self, shared: tuple[Tasks, Data, Array], number: Array) -> Selection:
        tasks, data, outcomes = shared
        data = null_data(replicate_key(outcomes, number), data, self.scheme)
        return self.select(tasks, (data, number))
