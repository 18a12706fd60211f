"""Wald, score, likelihood-ratio and F tests of whole terms."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.errors import InputError, require
from jaxsel.models.dispersion import Comparison, Test
from jaxsel.models.neighbours import approximate, included_in, refit
from jaxsel.models.newton import Fit
from jaxsel.models.problem import Model, Problem
from jaxsel.models.tails import chi_squared_log_p, f_log_p
from jaxsel.models.terms import Terms
from jaxsel.models.trouble import Trouble
from jaxsel.models.wald import wald_tests
from jaxsel.pytrees import choose
from jaxsel.status import Status


class TermTests(NamedTuple):
    """For each term, the comparison of the models with and without it."""

    statistic: Array  # (T,)
    df: Array  # (T,) zero for a term that cannot be tested
    log_p: Array  # (T,)
    change: Array  # (T, k) for a term in the model, the change of each coefficient without it
    trouble: Trouble


def resolve_test(model: Model, test: Test | None, default: Test = "wald") -> Test:
    """The test that was asked for, or the one that the model calls for."""
    family = model.family
    require(
        test in (None, *family.dispersion.tests),
        f"The {family.name} family has no {test!r} test, which needs an error variance.",
    )
    if refusal := model.no_likelihood("Any test but Wald's, like AIC and BIC,"):
        if test not in (None, "wald"):
            raise InputError(refusal)
        return "wald"
    if model.firth:
        require(
            test in (None, "likelihood_ratio"),
            "With firth=True, selection uses penalised likelihood-ratio tests: leave `test` unset.",
        )
        return "likelihood_ratio"
    return test or family.dispersion.exact_test or default


def removal_tests(problem: Problem, terms: Terms, fit: Fit, wanted: Array, test: Test) -> TermTests:
    """`term_tests`, where all of the `wanted` terms are in the model."""
    enter: Test = test if problem.model.family.quadratic else "score"  # whichever costs least
    return term_tests(problem, terms, fit, wanted, enter, test)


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

    Score tests to enter, Wald tests to remove and any test in a quadratic family need no refit.

    `change` is the one-step approximation. With `exact_change` it comes from a refit, for the
    terms whose Wald log p-value is above `exact_above` and those that the test refits anyway.
    """
    inside = included_in(problem, terms, fit.columns)
    statistic, df, change = approximate(problem, terms, fit)
    trouble = Trouble(fit.status, fit.step)
    family, max_df = problem.model.family, terms.columns.shape[1]

    if wald_only := problem.model.wald_only:
        own, residual_df = wald_tests(
            problem, fit, terms.columns + problem.model.intercepts, terms.filled
        )
        statistic = jnp.where(inside, own, statistic)

    if (wald_only or not family.quadratic) and (
        enter != "score" or remove != "wald" or exact_change
    ):
        for_test = jnp.where(inside, remove != "wald", enter != "score")
        needed = for_test
        if exact_change:
            needed |= inside & (chi_squared_log_p(statistic, df, max_df) > exact_above)
        needed &= wanted & (df > 0)
        refits = refit(problem, terms, fit, needed, adding=enter != "score")
        by_ratio = jnp.where(inside, remove == "likelihood_ratio", enter == "likelihood_ratio")
        refitted = jnp.where(by_ratio, refits.likelihood_ratio, refits.statistic)
        statistic = jnp.where(for_test, jnp.maximum(refitted, 0.0), statistic)
        if wald_only:
            residual_df = jnp.where(inside, residual_df, refits.residual_df)
        if exact_change:
            change = refits.change
        # A separated fit has a well-defined likelihood, though it has no Wald statistic.
        harmless = by_ratio & (refits.status == Status.SEPARATION)
        status = jnp.where(harmless, Status.OK, refits.status).astype(jnp.int32)
        trouble = trouble.worse(Trouble.worst(status, refits.step))
    if wald_only and (problem.model.pooled or family.dispersion.estimated):
        statistic /= jnp.maximum(df, 1)
        return TermTests(
            statistic, df, f_log_p(statistic, df, residual_df, max_df), change, trouble
        )
    compared = Comparison(statistic, df, inside, fit.value, fit.columns.sum())
    referred = family.dispersion.refer(compared, problem.size, remove, max_df)
    if enter != remove and family.dispersion.estimated:  # otherwise all tests have one tail
        entering = family.dispersion.refer(compared, problem.size, enter, max_df)
        referred = choose(inside, referred, entering)
    return TermTests(*referred, change, trouble)
