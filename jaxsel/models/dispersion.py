"""Whether a family has an error variance to estimate, and all that follows from that."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import Data, mean, standard_deviation, total_weight, weighted
from jaxsel.models.tails import chi_squared_log_p, f_log_p
from jaxsel.pytrees import Values

Test = Literal["wald", "score", "likelihood_ratio", "f"]

_EXACT = 1e-26  # a residual sum of squares below this share of the outcome's is rounding error


class Scale(NamedTuple):
    """What a fit says about the spread of the outcome."""

    log_likelihood: Array
    variance: Values  # which multiplies the inverse information
    df: Values  # of the t distribution of an estimate over its standard error
    exact: Values  # whether no error is left


class Comparison(NamedTuple):
    """Each term's model against its neighbour, at a dispersion of 1. Arrays are (T,)."""

    statistic: Array
    df: Array
    inside: Array  # whether the term is in the model that was fitted
    value: Array  # that model's maximum
    width: Array  # and its number of coefficients


class KnownDispersion:
    """The likelihood is complete, and statistics are referred to the normal and chi-squared."""

    estimated: ClassVar[bool] = False
    tests: ClassVar[tuple[Test, ...]] = ("wald", "score", "likelihood_ratio")
    #: The test for both directions, where one is exact.
    exact_test: ClassVar[Test | None] = None

    def scale(self, value: Array, width: Array, data: Data) -> Scale:
        """For a fit of `width` coefficients with the maximum `value`."""
        return Scale(value, 1.0, jnp.array(jnp.inf), False)

    def refer(
        self, compared: Comparison, size: Array, tests: Mapping[Test, Array], max_df: int
    ) -> tuple[Array, Array, Array]:
        """Each term's statistic, degrees of freedom and log p-value.

        `tests` marks the terms that take each test. If one takes F, only those that do are right.
        """
        statistic, df = compared.statistic, compared.df
        return statistic, df, chi_squared_log_p(statistic, df, max_df)

    def outcome_units(self, data: Data) -> tuple[Array, Array]:
        """The origin and the unit in which a standardised predictor is measured."""
        return jnp.zeros(()), jnp.ones(())

    def standardised_change(self, fraction: Values) -> Array:
        """The change in a standardised coefficient that alters its effect by `fraction`."""
        return jnp.log1p(fraction)


class EstimatedDispersion(KnownDispersion):
    """The "log-likelihood" is -RSS / 2, and statistics are referred to t and F."""

    estimated = True
    tests = (*KnownDispersion.tests, "f")
    exact_test = "f"

    def scale(self, value: Array, width: Array, data: Data) -> Scale:
        size, rss = total_weight(data), -2 * value
        df = size - width
        exact = (df <= 0) | (rss <= _EXACT * weighted(data.y**2, data.weights).sum())
        return Scale(-size / 2 * (jnp.log(2 * jnp.pi * rss / size) + 1), rss / df, df, exact)

    def refer(
        self, compared: Comparison, size: Array, tests: Mapping[Test, Array], max_df: int
    ) -> tuple[Array, Array, Array]:
        gain, df, inside, value, width = compared
        larger_df = size - width - jnp.where(inside, 0, df)
        larger_rss = jnp.maximum(-2 * value - jnp.where(inside, 0.0, gain), 0.0)
        df, ratio = jnp.where(larger_df > 0, df, 0), gain / larger_rss
        forms = {
            "f": ratio * larger_df / df,
            "wald": ratio * larger_df,
            "score": size / (1 + 1 / ratio),
            "likelihood_ratio": size * jnp.log1p(ratio),
        }
        statistic = forms[next(iter(tests))]
        for test in list(tests)[1:]:
            statistic = jnp.where(tests[test], forms[test], statistic)
        by_f = partial(f_log_p, statistic, df, larger_df, max_df)
        by_chi_squared = partial(chi_squared_log_p, statistic, df, max_df)
        if "f" in tests and len(tests) > 1:
            return statistic, df, lax.cond(tests["f"].any(), by_f, by_chi_squared)
        return statistic, df, by_f() if "f" in tests else by_chi_squared()

    def outcome_units(self, data: Data) -> tuple[Array, Array]:
        y = data.y if data.offset is None else data.y - data.offset
        return mean(y, data), standard_deviation(y, data)

    def standardised_change(self, fraction: Values) -> Array:
        return jnp.asarray(fraction)
