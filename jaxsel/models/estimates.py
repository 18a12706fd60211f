"""What a fit reports: coefficients and standard errors in the data's units."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data
from jaxsel.models.newton import Fit, fit_columns
from jaxsel.models.problem import Model, Problem, prepare
from jaxsel.models.products import times
from jaxsel.models.significance import Trouble
from jaxsel.models.sweep import inverse, sweep
from jaxsel.pytrees import Values
from jaxsel.status import Status

_EXACT = 1e-26  # a residual sum of squares below this share of the outcome's is rounding error
_INVOLVED = 0.02  # a column's part in the separating direction, relative to the largest part


class Estimates(NamedTuple):
    """Estimates over the k design columns: the intercept first, if any, then the covariates.

    A column outside the model has coefficient 0 and a missing standard error. Both are missing
    for an aliased column, and for every column when the status rules the fit out.
    """

    coef: Values
    se: Values
    log_likelihood: Values
    status: Values
    separating: Values  # (k,) mask: under separation, the covariates whose estimates run away


def fit(data: Data, model: Model, mask: Array | None = None) -> Estimates:
    """Fit one data set, with the covariates of the (p,) `mask` or with all of them."""
    problem = prepare(data, model)
    mask = jnp.ones(problem.data.x.shape[1], bool) if mask is None else jnp.asarray(mask)
    columns = problem.with_intercept(mask, True)
    return estimates(problem, fit_columns(problem, columns), columns)


def estimates(
    problem: Problem, fit: Fit, asked: Array, trouble: Trouble | None = None
) -> Estimates:
    """Report `fit`, for which the (k,) columns `asked` were offered.

    `trouble` is the worst that happened on the way to it.
    """
    model = problem.model
    own = Trouble(fit.status, fit.step)
    status, step = own if trouble is None else trouble.worse(own)
    log_likelihood, dispersion = fit.value, jnp.ones(())
    if model.family.least_squares:
        rss, residual_df = -2 * fit.value, problem.size - fit.columns.sum()
        log_likelihood = -problem.size / 2 * (jnp.log(2 * jnp.pi * rss / problem.size) + 1)
        dispersion = rss / residual_df
        exact = (residual_df <= 0) | (rss <= _EXACT * jnp.sum(problem.data.y**2))
        status = jnp.maximum(status, jnp.where(exact, Status.PERFECT_FIT, Status.OK))
    aliased = asked & ~fit.columns
    status = jnp.maximum(status, jnp.where(aliased.any(), Status.ALIASED, Status.OK))

    covariance = _covariance(problem, fit, dispersion)
    se = jnp.sqrt(jnp.diag(problem.uncentre(problem.uncentre(covariance).T)))
    usable, part = model.usable(status), jnp.abs(step) * problem.scale
    return Estimates(
        jnp.where(usable & ~aliased, problem.uncentre(fit.coef), jnp.nan),
        jnp.where(usable & fit.columns, se, jnp.nan),
        jnp.where(usable, log_likelihood, jnp.nan),
        status.astype(jnp.int32),
        (status == Status.SEPARATION) & (part > _INVOLVED * part.max()),
    )


def _covariance(problem: Problem, fit: Fit, dispersion: Array) -> Array:
    family, bread = problem.model.family, fit.inverse_information
    if problem.model.robust:
        meat = family.score_products(problem.design, problem.outcome, fit.coef)
        return times(times(bread, meat), bread)
    if problem.model.firth:
        outcome = family.firth_outcome(problem.design, problem.outcome, fit.coef, bread)
        matrix, _ = family.information(problem.design, outcome, fit.coef @ problem.design)
        return inverse(sweep(matrix, fit.columns, jnp.zeros(len(matrix))).tableau, fit.columns)
    return bread * dispersion
