"""What a fit or a method reports: coefficients and their uncertainty, in the data's units."""

from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data
from jaxsel.models.newton import Fit, fit_columns
from jaxsel.models.pooling import (
    Spread,
    barnard_rubin,
    complete_df,
    imputations,
    missing_information,
)
from jaxsel.models.problem import Model, Problem, prepare
from jaxsel.models.profile import profile
from jaxsel.models.sandwich import fit_covariance
from jaxsel.models.trouble import Trouble
from jaxsel.pytrees import Values, cropped
from jaxsel.status import Status

_INVOLVED = 0.02  # a column's part in the separating direction, relative to the largest part


class Inference(IntEnum):
    """Where the intervals of some estimates come from."""

    NONE = 0
    WALD = 1  # from `se` and `df`, after maximum likelihood
    PROFILE = 2  # in `limits`, after Firth's fit
    POSTERIOR = 3  # in `limits`
    GIVEN = 4  # by a user's selector: in `limits`, or else from `se`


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
    inference: Values
    df: Values  # of the t distribution for Wald intervals; infinite for the normal
    limits: Values = None  # (3, k) lower, upper and p, where they do not follow from `se`
    pooling: Values = None  # (2, k) over imputations: each column's own df, and missing information

    @classmethod
    def without_errors(cls, problem: Problem, coef: Array, status: Values) -> "Estimates":
        """Reported coefficients (k,) that come with no standard errors or intervals."""
        missing, status = jnp.full(len(coef), jnp.nan), jnp.asarray(status, jnp.int32)
        coef = jnp.where(problem.model.usable(status), coef, jnp.nan)
        kind, normal = jnp.int32(Inference.NONE), jnp.array(jnp.inf)
        return cls(coef, missing, missing[0], status, jnp.zeros(len(coef), bool), kind, normal)

    def cropped(self, columns: int) -> "Estimates":
        """Without so many last columns."""
        names = ("coef", "se", "separating", "limits", "pooling")
        own = {name: getattr(self, name) for name in names}
        return self._replace(**jax.tree.map(lambda values: cropped(values, columns), own))


def fit(data: Data, model: Model, mask: Array | None = None) -> Estimates:
    """Fit one data set, with the covariates of the (p,) `mask` or with all of them."""
    problem = prepare(data, model)
    mask = jnp.ones(problem.data.x.shape[1], bool) if mask is None else jnp.asarray(mask)
    columns = problem.with_intercept(mask, True)
    return estimates(problem, fit_columns(problem, columns), columns)


def estimates(
    problem: Problem,
    fit: Fit,
    asked: Array,
    trouble: Trouble | None = None,
    hidden: Array | None = None,
) -> Estimates:
    """Report `fit`, for which the (k,) columns `asked` were offered.

    `trouble` is the worst that happened on the way to it. `hidden` columns are reported as outside
    the model, with no refit: they are held at their means.
    """
    model = problem.model
    scale = model.family.dispersion.scale(fit.value, fit.columns.sum(), problem.data)
    aliased, own = asked & ~fit.columns, Trouble(fit.status, fit.step)
    trouble = own if trouble is None else trouble.worse(own)
    trouble = trouble.also(scale.exact, Status.PERFECT_FIT).also(aliased.any(), Status.ALIASED)

    shown = fit.columns if hidden is None else fit.columns & ~hidden
    se = jnp.sqrt(jnp.diag(covariance(problem, fit, shown)))
    limits = None
    if model.firth and problem.level is not None:
        limits = profile(problem, fit, shown, problem.level)
        lost = (jnp.isnan(limits) & shown).any() & ~jnp.isnan(problem.level)
        trouble = trouble.also(lost, Status.NOT_CONVERGED)
        limits = jnp.where(model.usable(trouble.status), limits, jnp.nan)
    usable, part = model.usable(trouble.status), jnp.abs(trouble.step) * problem.scale
    return Estimates(
        jnp.where(usable & ~aliased, problem.reported(fit.coef * shown), jnp.nan),
        jnp.where(usable & shown, se, jnp.nan),
        jnp.where(usable & (fit.spread is None), scale.log_likelihood, jnp.nan),
        trouble.status,
        (trouble.status == Status.SEPARATION) & (part > _INVOLVED * part.max()),
        jnp.int32(Inference.PROFILE if model.firth else Inference.WALD),
        jnp.asarray(scale.df, float),
        limits,
        None if fit.spread is None else _pooling(problem, fit, fit.spread, shown),
    )


def covariance(problem: Problem, fit: Fit, shown: Array | None = None) -> Array:
    """(k, k) of the reported coefficients: those of `fit`, or the (k,) `shown` among them."""
    matrix = fit_covariance(problem, fit) if fit.spread is None else jnp.add(*fit.spread)
    return _reported(problem, matrix, fit.columns if shown is None else shown)


def _reported(problem: Problem, matrix: Array, shown: Array) -> Array:
    return problem.reported(problem.reported(jnp.where(shown[:, None] & shown, matrix, 0.0)).T)


def _pooling(problem: Problem, fit: Fit, spread: Spread, shown: Array) -> Array:
    within, between = (jnp.diag(_reported(problem, part, shown)) for part in spread)
    increase = between / within
    df = barnard_rubin(increase, imputations(problem), complete_df(problem, fit.columns.sum()))
    return jnp.where(shown, jnp.stack([df, missing_information(increase, df)]), jnp.nan)
