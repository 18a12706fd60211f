"""The compiled work behind the analyses of one data set, which every replicate shares."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.batch.executor import replicate_key
from jaxsel.batch.jobs import Select
from jaxsel.models import Data, Estimates, Model, Terms, fit_columns, prepare, term_tests
from jaxsel.models.estimates import estimates
from jaxsel.models.neighbours import columns_of, included_in
from jaxsel.models.performance import performance
from jaxsel.models.profile import profile
from jaxsel.pytrees import Values
from jaxsel.selection import Selection, Selector
from jaxsel.selection.classical import resolve_test
from jaxsel.simulate.null import NullScheme, null_data

Shared = tuple[Selector, Terms, Array, Data]


class Description(NamedTuple):
    """One fitted model in full."""

    estimates: Estimates
    statistic: Values  # (T,) the test of each term against the model without it
    df: Values
    log_p: Values
    profile: Values | None  # (k, 3) under Firth's penalty


@dataclass(frozen=True)
class Describe:
    """Each replicate is a (T,) mask of terms. Shared: the terms, the data and a normal quantile."""

    model: Model

    def __call__(self, shared: tuple[Terms, Data, Array], included: Array) -> Description:
        terms, data, z = shared
        problem = prepare(data, self.model)
        columns = columns_of(problem, terms, included)
        fit = fit_columns(problem, columns)
        result = estimates(problem, fit, columns)
        test = resolve_test(self.model, None)
        inside = included_in(problem, terms, fit.columns)
        tests = term_tests(problem, terms, fit, inside, "f" if test == "f" else "score", test)
        limits = profile(problem, fit, result.se, z) if self.model.firth else None
        return Description(result, tests.statistic, tests.df * inside, tests.log_p, limits)


@dataclass(frozen=True)
class Predict:
    """Each replicate is a vector of coefficients. Shared: the data."""

    model: Model

    def __call__(self, data: Data, coef: Array) -> dict[str, Array]:
        return performance(data, self.model, coef)


class Resample(NamedTuple):
    """Selection in one resample."""

    selection: Selection
    absent: Values  # (p,) the columns that are zero throughout the resample
    own: dict[str, Values]  # the selected model's performance in the resample
    original: dict[str, Values]  # and in the original data


@dataclass(frozen=True)
class SelectInResample:
    """Each replicate is its number, and its rows or else its weights."""

    model: Model
    by_weights: bool

    def __call__(self, shared: Shared, one: tuple[Array, Array]) -> Resample:
        (selector, terms, root, original), (number, drawn) = shared, one
        if self.by_weights:
            data = original._replace(weights=drawn.astype(float))
            absent = ((data.x == 0) | (drawn == 0)[:, None]).all(axis=0)
        else:
            data = jax.tree.map(
                lambda values: jnp.take(values, drawn, axis=0, mode="clip"), original
            )
            absent = (data.x == 0).all(axis=0)
        selection = Select(self.model)((selector, terms, root), (data, number))
        own, tested = (
            performance(d, self.model, selection.estimates.coef) for d in (data, original)
        )
        return Resample(selection, absent, own, tested)


@dataclass(frozen=True)
class SelectInNull:
    """Each replicate is its number. The second stream draws the null outcomes."""

    model: Model
    scheme: NullScheme

    def __call__(self, shared: tuple[Shared, Array], number: Array) -> Any:
        (selector, terms, root, data), outcomes = shared
        data = null_data(replicate_key(outcomes, number), data, self.scheme)
        return Select(self.model)((selector, terms, root), (data, number))
