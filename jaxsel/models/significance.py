"""Wald, score, likelihood-ratio and F tests of whole terms."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.models.neighbours import approximate, included_in, refit
from jaxsel.models.newton import Fit
from jaxsel.models.problem import Problem
from jaxsel.models.tails import chi_squared_log_p, f_log_p
from jaxsel.models.terms import Terms
from jaxsel.status import Status

Test = Literal["wald", "score", "likelihood_ratio", "f"]


class Trouble(NamedTuple):
    """The worst status among some fits, and the last step (k,) of that fit."""

    status: Array
    step: Array

    def worse(self, other: "Trouble") -> "Trouble":
        """The graver of the two, or this one if they are equal."""
        step = jnp.where(other.status > self.status, other.step, self.step)
        return Trouble(jnp.maximum(self.status, other.status), step)


class TermTests(NamedTuple):
    """For each term, the comparison of the models with and without it."""

    statistic: Array  # (T,)
    df: Array  # (T,) zero for a term that cannot be tested
    log_p: Array  # (T,)
    change: Array  # (T, k) for a term in the model, the change of each coefficient without it
    trouble: Trouble


def term_tests(
    problem: Problem,
    terms: Terms,
    fit: Fit,
    wanted: Array,
    enter: Test = "score",
    remove: Test = "wald",
    exact_change: bool = False,
    exact_above: Array | float = -jnp.inf,
) -> TermTests:
    """Test the `wanted` terms: by `remove` those in the model of `fit`, by `enter` the others.

    Score tests to enter, Wald tests to remove and all least-squares tests need no further fit.

    `change` is the one-step approximation. With `exact_change` it comes from a refit, for the
    terms whose Wald log p-value is above `exact_above` and those that the test refits anyway.
    """
    inside = included_in(problem, terms, fit.columns)
    statistic, df, change = approximate(problem, terms, fit)
    trouble = Trouble(fit.status, fit.step)
    max_df = terms.columns.shape[1]

    if problem.model.family.least_squares:
        larger_df = problem.size - fit.columns.sum() - jnp.where(inside, 0, df)
        larger_rss = jnp.maximum(-2 * fit.value - jnp.where(inside, 0.0, statistic), 0.0)
        df = jnp.where(larger_df > 0, df, 0)
        ratio = statistic / larger_rss
        forms = {
            "wald": ratio * larger_df,
            "f": ratio * larger_df / df,
            "score": problem.size / (1 + 1 / ratio),
            "likelihood_ratio": problem.size * jnp.log1p(ratio),
        }
        statistic = jnp.where(inside, forms[remove], forms[enter])
        tails = {
            test: f_log_p(statistic, df, larger_df, max_df)
            if test == "f"
            else chi_squared_log_p(statistic, df, max_df)
            for test in dict.fromkeys((enter, remove))
        }
        log_p = jnp.where(inside, tails[remove], tails[enter])
        return TermTests(statistic, df, log_p, change, trouble)

    if enter != "score" or remove != "wald" or exact_change:
        for_test = jnp.where(inside, remove != "wald", enter != "score")
        needed = for_test
        if exact_change:
            needed |= inside & (chi_squared_log_p(statistic, df, max_df) > exact_above)
        needed &= wanted & (df > 0)
        refits = refit(problem, terms, fit, needed, adding=enter != "score")
        by_ratio = jnp.where(inside, remove == "likelihood_ratio", enter == "likelihood_ratio")
        refitted = jnp.where(by_ratio, refits.likelihood_ratio, refits.statistic)
        statistic = jnp.where(for_test, jnp.maximum(refitted, 0.0), statistic)
        if exact_change:
            change = refits.change
        # A separated fit has a well-defined likelihood, though it has no Wald statistic.
        harmless = by_ratio & (refits.status == Status.SEPARATION)
        status = jnp.where(harmless, Status.OK, refits.status).astype(jnp.int32)
        trouble = trouble.worse(Trouble(status.max(), refits.step[status.argmax()]))
    return TermTests(statistic, df, chi_squared_log_p(statistic, df, max_df), change, trouble)
