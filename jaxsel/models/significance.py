"""Wald, score, likelihood-ratio and F tests of whole terms."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, get_args

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.errors import InputError, require
from jaxsel.models.dispersion import Comparison, Test
from jaxsel.models.neighbours import approximate, included_in, ratio_bounds, refit
from jaxsel.models.newton import Fit
from jaxsel.models.problem import Model, Problem
from jaxsel.models.tails import chi_squared_log_p, f_log_p
from jaxsel.models.terms import Terms
from jaxsel.models.trouble import Trouble
from jaxsel.models.wald import wald_tests
from jaxsel.passes import unless_known
from jaxsel.pytrees import Values, record, static
from jaxsel.status import Status


class TermTests(NamedTuple):
    """For each term, the comparison of the models with and without it."""

    statistic: Array  # (T,)
    df: Array  # (T,) zero for a term that cannot be tested
    log_p: Array  # (T,)
    change: Array  # (T, k) for a term in the model, the change of each coefficient without it
    trouble: Trouble


@record
class OneOf:
    """A test that is an input of a program, which is compiled for all that it is `among`."""

    code: Values
    among: tuple[Test, ...] = static()

    @classmethod
    def of(cls, test: "Test | OneOf", others: Iterable[Test] = ()) -> "OneOf":
        """`test`, in a program that can do the `others` too."""
        if isinstance(test, OneOf):
            return cls(test.code, tuple(sorted({*test.among, *others})))
        return cls(np.int32(get_args(Test).index(test)), tuple(sorted({test, *others})))

    def equals(self, test: Test) -> Values:
        """Whether it is `test`: a plain truth value, if the program leaves no choice."""
        if test not in self.among or len(self.among) == 1:
            return test in self.among
        return self.code == get_args(Test).index(test)

    def unless(self, condition: Values, other: Test) -> "OneOf":
        """This test, or the `other` one if `condition` holds."""
        code = jnp.where(condition, OneOf.of(other).code, self.code)
        return OneOf(code, OneOf.of(self, [other]).among)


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
    enter: Test | OneOf = "score",
    remove: Test | OneOf = "wald",
    exact_above: Values = None,
    contest: tuple[Values, Callable[[Array, Array, Array], Array]] | None = None,
) -> TermTests:
    """Test the `wanted` terms: by `remove` those in the model of `fit`, by `enter` the others.

    Score tests to enter, Wald tests to remove and any test in a quadratic family need no refit.

    Parameters
    ----------
    exact_above
        `change` is the one-step approximation unless this is given, and is not NaN. It then comes
        from a refit, for the terms whose Wald log p-value is higher and those refitted anyway.
    contest
        Whether there is one, and a function of the least and the most that each likelihood ratio
        can be, and of the degrees of freedom, that marks the terms whose exact ratio matters. The
        others are not refitted, and get a statistic between their bounds.
    """
    enter, remove = OneOf.of(enter), OneOf.of(remove)
    inside = included_in(problem, terms, fit.columns)
    quadratic = statistic, df, change = approximate(problem, terms, fit)
    trouble = Trouble(fit.status, fit.step)
    family, max_df = problem.model.family, terms.columns.shape[1]

    def taking(entering: Test, leaving: Test) -> Array:
        return jnp.where(inside, remove.equals(leaving), enter.equals(entering))

    if wald_only := problem.model.wald_only:
        own, residual_df = wald_tests(
            problem, fit, terms.columns + problem.model.intercepts, terms.filled
        )
        statistic = jnp.where(inside, own, statistic)
    adding = enter.among != ("score",)
    if (wald_only or not family.quadratic) and (
        adding or remove.among != ("wald",) or exact_above is not None
    ):
        for_test = ~taking("score", "wald") & wanted & (df > 0)
        if contest is not None and not problem.model.firth:
            asked = for_test

            def narrowed() -> Array:
                return asked & contest[1](*ratio_bounds(problem, fit, quadratic), df)

            for_test = unless_known(contest[0] & asked.any(), narrowed, asked)
        needed = for_test
        if exact_above is not None:
            doubtful = chi_squared_log_p(statistic, df, max_df) > exact_above
            needed |= inside & wanted & (df > 0) & doubtful
        refits = refit(problem, terms, fit, needed, adding)
        by_ratio = taking("likelihood_ratio", "likelihood_ratio")
        refitted = jnp.where(by_ratio, refits.likelihood_ratio, refits.statistic)
        statistic = jnp.where(for_test, jnp.maximum(refitted, 0.0), statistic)
        if wald_only:
            residual_df = jnp.where(inside, residual_df, refits.residual_df)
        if exact_above is not None:
            change = jnp.where(jnp.isnan(exact_above), change, refits.change)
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
    tests = {test: taking(test, test) for test in OneOf.of(enter, remove.among).among}
    return TermTests(
        *family.dispersion.refer(compared, problem.size, tests, max_df), change, trouble
    )
