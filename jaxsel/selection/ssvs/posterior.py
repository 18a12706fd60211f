"""The SSVS posterior of one data set: its likelihood and its priors, in the data's units."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models import Problem, Terms
from jaxsel.models.neighbours import included_in
from jaxsel.models.objective import Objective
from jaxsel.models.sweep import pick
from jaxsel.pytrees import Values, record
from jaxsel.selection.ssvs.prior import IndicatorPrior
from jaxsel.selection.ssvs.variance import NoVariance, UnknownVariance

INTERCEPT_VARIANCE = 100.0
SPIKE_VARIANCE_TIMES_N = 0.01
_CONSTANT = 1e-13  # a column whose SD is below this share of its mean


@record
class Posterior:
    """Coefficient arrays are (k,) over the centred design; the intercept's entries are unused."""

    problem: Problem
    terms: Terms
    indicators: IndicatorPrior
    used: Array  # false for columns that are not in the analysis; their design rows are zero
    aliased: Array  # the constant columns among those
    spike_variance: Array
    slab_variance: Array
    slab_mean: Array
    intercept_loading: Array  # the combination of coefficients that the intercept's prior is on
    intercept_mean: Array
    outcome_scale: Array  # the SD of a standardised linear outcome, else 1

    @property
    def intercept_variance(self) -> Array:
        """The prior variance of ``intercept_loading @ coef``."""
        return INTERCEPT_VARIANCE * self.outcome_scale**2

    def by_column(self, values: Array) -> Array:
        """Spread (T,) values over the k columns, with zero for the intercept."""
        return self.problem.with_intercept(values[self.terms.of_column], 0)

    def log_likelihood(self, coef: Array) -> Array:
        """The exact log-likelihood. A linear model's error variance is integrated out."""
        problem = self.problem
        value = problem.model.family.log_likelihood(problem.outcome, coef @ problem.design)
        return self.variance.integrated(value)

    def expansion(self, coefs: Array, everywhere: Array) -> tuple[Array, Array, Array, Array]:
        """The mean of `coefs` (chains, k), their mean score, the information, and the mean error
        precision by which both are scaled.

        The information is that at their mean or, if `everywhere`, averaged over them too. No column
        gains by that: a rare one's would hide how far its tail reaches.
        """
        objective = Objective(self.problem)
        centre = coefs.mean(axis=0)
        distinct = jnp.where((coefs == coefs[0]).all(), 1, len(coefs))

        def add_score(chain: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
            point = objective.at(pick(coefs, chain))
            precision = jax.grad(self.variance.integrated)(point.value)
            return totals[0] + point.score / distinct, totals[1] + precision / distinct

        score, precision = lax.fori_loop(0, distinct, add_score, (0 * centre, jnp.zeros(())))
        count = everywhere * len(coefs)

        def add_information(chain: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
            coef = jnp.where(chain < count, pick(coefs, chain), centre)
            matrix, _ = objective.information(coef @ self.problem.design)
            return totals[0] + matrix / (count + 1), jnp.diag(matrix)

        none = jnp.zeros((len(centre),) * 2), centre
        information, central = lax.fori_loop(0, count + 1, add_information, none)
        diagonal = jnp.diag(information)
        scale = jnp.sqrt(jnp.where(jnp.abs(central) < diagonal, jnp.abs(central) / diagonal, 1.0))
        information *= scale * scale[:, None]
        return centre, precision * score, precision * information, precision

    @property
    def variance(self) -> NoVariance:
        """What is done about the family's error variance."""
        kind = UnknownVariance if self.problem.model.family.dispersion.estimated else NoVariance
        return kind(self.problem, self.outcome_scale)

    def reported(self, coef: Array) -> Array:
        """Draws (..., k) as coefficients of the data's columns."""
        return self.problem.reported((coef * self.used).T).T


@record
class SpikeAndSlab:
    """The priors of SSVS, before they meet a data set. See `jaxsel.SSVS`."""

    indicators: IndicatorPrior
    offered: Values  # (T,)
    slab_mean: Values  # (T,)
    slab_variance: Values
    spike_variance: Values  # NaN for the default, which depends on n
    standardize: Values

    def posterior(self, problem: Problem, terms: Terms) -> Posterior:
        """Standardise the priors instead of the data, which leaves draws in the data's units."""
        terms, indicators = jax.tree.map(jnp.asarray, (terms, self.indicators))
        model, data = problem.model, problem.data
        sd, level = problem.scale[model.intercepts :], jnp.abs(problem.means[model.intercepts :])
        constant = sd <= _CONSTANT * level
        scale = jnp.where(self.standardize & ~constant, sd, 1.0)
        offered = jnp.asarray(self.offered)[terms.of_column]
        aliased = offered & constant & self.standardize & (model.centred | (level == 0))
        used = problem.with_intercept(offered & ~aliased, True)
        origin, unit = model.family.dispersion.outcome_units(data)
        outcome_scale = jnp.where(self.standardize, unit, 1.0)
        intercept_mean = jnp.where(self.standardize, origin, 0.0)
        units = problem.with_intercept((outcome_scale / scale) ** 2, 1.0)
        default_spike = SPIKE_VARIANCE_TIMES_N / problem.size * jnp.minimum(self.slab_variance, 1)
        spike = jnp.where(jnp.isnan(self.spike_variance), default_spike, self.spike_variance)
        problem = replace(
            problem, design=problem.design * used[:, None], centre=problem.centre * used
        )
        loading = (
            jnp.where(self.standardize, 0.0, -problem.centre).at[0].set(1.0) * model.intercepts
        )
        w = jnp.where(included_in(problem, terms, used), indicators.w, 0.0)
        return Posterior(
            problem,
            terms,
            replace(indicators, w=w),
            used,
            problem.with_intercept(aliased, False),
            spike * units,
            self.slab_variance * units,
            problem.with_intercept(jnp.asarray(self.slab_mean)[terms.of_column], 0.0),
            loading,
            intercept_mean,
            outcome_scale,
        )
