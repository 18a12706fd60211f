"""The compiled work behind the analyses of one data set, which every replicate shares."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.batch.executor import replicate_key
from jaxsel.batch.jobs import Select, Task
from jaxsel.models import Data, Model
from jaxsel.models.data import weighted
from jaxsel.models.performance import calibration, linear_predictor, performance
from jaxsel.pytrees import Values
from jaxsel.selection import Selection
from jaxsel.simulate.null import NullScheme, null_data


@dataclass(frozen=True)
class Predict:
    """Each replicate is a vector of coefficients. Shared: the data."""

    model: Model

    def __call__(self, data: Data, coef: Array) -> dict[str, Array]:
        return _measures(data, self.model, coef)


def _measures(data: Data, model: Model, coef: Array) -> dict[str, Array]:
    """Averaged over any imputations."""
    if data.imputed is not None:
        each = lax.map(lambda one: _measures(one, model, coef), data.completed())
        return {name: values.mean() for name, values in each.items()}
    slope = calibration(data, model, linear_predictor(data, model, coef))["calibration_slope"]
    return performance(data, model, coef) | {"calibration_slope": slope}


def _measures_in_both(first: Data, second: Data, model: Model, coef: Array) -> list[dict]:
    """Data of one shape share the code, which then compiles in half the time."""
    both = [data._replace(origin=None, draws=None) for data in (first, second)]
    if jax.tree.map(jnp.shape, both[0]) != jax.tree.map(jnp.shape, both[1]):
        return [_measures(data, model, coef) for data in both]
    stacked = jax.tree.map(lambda *values: jnp.stack(values), *both)
    found = lax.map(lambda data: _measures(data, model, coef), stacked)
    return [{name: values[j] for name, values in found.items()} for j in range(2)]


class Resample(NamedTuple):
    """Selection in one resample."""

    selection: Selection
    absent: Values  # (p,) the columns that are zero throughout the resample
    own: dict[str, Values]  # the selected model's performance in the resample
    original: dict[str, Values]  # and in the original data


@dataclass(frozen=True)
class SelectInResample:
    """Each replicate is its number, and its rows or else, `by_count`, how often each was drawn.

    If the data have weights, a row of -1 is padding. If they are imputed, a replicate ends in its
    own (m, n, p) imputations.
    """

    model: Model
    by_count: bool

    def __call__(self, shared: tuple[Task, Data], one: tuple[Array, ...]) -> Resample:
        (task, original), (number, drawn, *imputations) = shared, one
        if not self.by_count:
            rows = jnp.where(drawn < 0, drawn[0], drawn)
            data = original.take(rows)._replace(origin=rows)
            if data.weights is not None:
                data = data._replace(weights=data.weights * (drawn >= 0))
            absent = (data.x == 0).all(axis=0)
            for x in imputations:
                data = data._replace(imputed=Data(x.swapaxes(0, 1), None))
                absent = (x == 0).all(axis=(0, 1))
        else:
            data = original._replace(weights=drawn.astype(float))
            if original.cluster is not None:
                weights = weighted(data.weights, original.weights)
                data = data._replace(weights=weights, draws=data.weights)
            absent = ((data.x == 0) | (drawn == 0)[:, None]).all(axis=0)
        selection = Select(self.model)(task, (data, number))
        own, tested = _measures_in_both(data, original, self.model, selection.estimates.coef)
        return Resample(selection, absent, own, tested)


@dataclass(frozen=True)
class SelectInNull:
    """Each replicate is its number. The stream draws the null outcomes."""

    model: Model
    scheme: NullScheme

    def __call__(self, shared: tuple[Task, Data, Array], number: Array) -> Selection:
        task, data, outcomes = shared
        data = null_data(replicate_key(outcomes, number), data, self.scheme)
        return Select(self.model)(task, (data, number))
