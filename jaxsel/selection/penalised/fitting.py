"""The path of one penalised model in some of the rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models import Data, Problem
from jaxsel.models.loss import Loss
from jaxsel.models.sweep import inverse, pick, sweep
from jaxsel.pytrees import Values, put
from jaxsel.selection.penalised.path import Grid, Path, follow
from jaxsel.selection.penalised.penalty import Groups, Penalty
from jaxsel.selection.penalised.refits import Refitter, relaxed
from jaxsel.selection.penalised.standardise import Standardised
from jaxsel.selection.prediction import Candidates
from jaxsel.status import Status

_SPAN, _WIDE_SPAN = 1e-4, 1e-2  # the last penalty over the first
_TIE_BREAK = 1e-5  # the least gamma when scoring: a refit is the same over a range of penalties


class Fitted(NamedTuple):
    """A path, and what can be chosen from it."""

    path: Path
    candidates: Candidates  # of the problem's columns
    refit_status: Array  # (L,)
    df: Array  # (L,)


class Specification(NamedTuple):
    """A penalised model, for the k columns of `problem`."""

    problem: Problem
    groups: Groups
    offered: Array  # (k,)
    factors: Array  # (k,) of the penalty, in any unit. An infinite one keeps its column out
    l1_ratio: Values  # or None for the lasso
    standardize: Values
    gammas: Values  # (G,), or None for no refits

    @property
    def covariates(self) -> Array:
        """(k,) the offered columns, less the intercept."""
        return self.offered.at[: self.problem.model.intercepts].set(False)

    def grid(self, count: int, lowest: Values = 0.0, stop_early: Values = True) -> Grid:
        """glmnet's penalties, before their scale is known."""
        span = jnp.where(self.problem.size < self.covariates.sum(), _WIDE_SPAN, _SPAN)
        return Grid.of(count, span, jnp.asarray(lowest, float), stop_early)

    def standardised(self, data: Data) -> Standardised:
        """The columns that may be in the model, in the rows that `data` weights."""
        offered = self.offered & (self.factors < jnp.inf)
        return Standardised.of(self.problem, data, self.groups, offered, self.standardize)

    def fitted(self, data: Data, grid: Grid, leads: Array) -> Fitted:
        """The path in the rows that `data` weights. The fit to all rows `leads`."""
        model, scaled = self.problem.model, self.standardised(data)
        loss = Loss.of(model.family, scaled.design, data)
        origin = loss.null_coef(model.intercepts)
        factors = self._rescaled_factors()
        weights = factors * scaled.unit * jnp.sqrt(jnp.maximum(self.groups.total(scaled.usable), 1))
        l1_ratio = 1.0 if self.l1_ratio is None else self.l1_ratio
        ridge = (1 - l1_ratio) * factors * scaled.unit**2
        if model.family.dispersion.estimated and self.l1_ratio is not None:
            ridge /= jnp.sqrt(loss.deviance(origin) / loss.size)  # the outcome's unit must cancel
        penalty = Penalty(l1_ratio * weights, ridge, self.groups)
        possible = loss.family.varies(loss.outcome) & model.usable(self.problem.status)
        grid = grid._replace(length=jnp.where(possible, grid.length, 0))
        emptying = partial(penalty.emptying, weights=weights, l1_ratio=l1_ratio)
        pivots = self.l1_ratio is None and self.groups.single
        path = joined(lambda: follow(loss, origin, penalty, grid, leads, emptying, pivots))

        chosen = ((path.coef != 0) | ~penalty.applies) & scaled.usable
        df = chosen.sum(axis=1).astype(float)
        if self.l1_ratio is not None:
            df = _effective_df(loss, path, chosen, penalty)
        fits, blends, status = [path.coef], jnp.ones((1, 1)), jnp.zeros(len(df), jnp.int32)
        if self.gammas is not None:
            problem = replace(self.problem, status=jnp.int32(Status.OK))
            refitter = Refitter(problem, scaled.design, data, len(data.y))
            refits, status = joined(lambda: relaxed(refitter, path, chosen))
            shares = jnp.maximum(self.gammas, _TIE_BREAK)
            fits, blends = [path.coef, refits], jnp.stack([shares, 1 - shares], axis=1)
        coef = scaled.restored(jnp.stack(fits), model.intercepts)
        return Fitted(path, Candidates(coef, blends, path.grid.length), status, df)

    def _rescaled_factors(self) -> Array:
        """To a mean of 1 over the covariates, as glmnet's are."""
        factors = jnp.where(self.factors < jnp.inf, self.factors, 1.0)
        total = jnp.where(self.covariates, factors, 0.0).sum()
        factors *= self.covariates.sum() / jnp.where(total > 0, total, 1.0)
        return jnp.where(self.offered, factors, 1.0)


def _effective_df(loss: Loss, path: Path, chosen: Array, penalty: Penalty) -> Array:
    """(L,) the trace of the hat matrix of the `chosen` columns, under the ridge penalty."""

    def step(index: Array, found: Array) -> Array:
        ridge, columns = penalty.times(path.grid.at(index)).ridge, pick(chosen, index)
        matrix = loss.hessian(pick(path.coef, index)) + jnp.diag(ridge)
        tableau = sweep(matrix, columns, jnp.zeros(len(ridge))).tableau
        return put(found, index, columns.sum() - ridge @ jnp.diag(inverse(tableau, columns)))

    return lax.fori_loop(0, path.grid.length, step, jnp.zeros(len(chosen)))
