"""How well each of a sequence of models predicts: its deviance in some rows, or AIC or BIC."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models import Data, Family, Problem
from jaxsel.models.data import frequencies, total_weight
from jaxsel.models.loss import Loss
from jaxsel.pytrees import Values, put

_TILE = 32  # rows that are scored at once


class Candidates(NamedTuple):
    """The first `length` of L models, or G blends of each with a second one, such as its refit."""

    coef: Array  # (1 or 2, L, k)
    blends: Array  # (G, 1 or 2)
    length: Array

    def blended(self, values: Array) -> Array:
        """(G, ...) from (1 or 2, ...) values that are linear in the coefficients."""
        if len(values) == 1:
            return values
        shares = self.blends.reshape(*self.blends.shape, *[1] * (values.ndim - 1))
        return shares[:, 0] * values[0] + shares[:, 1] * values[1]


def deviances(loss: Loss, candidates: Candidates) -> Array:
    """(G, L) in the rows of `loss`."""

    def step(index: Array, found: Array) -> Array:
        coef = candidates.blended(lax.dynamic_index_in_dim(candidates.coef, index, 1, False))
        return put(found, index, lax.map(loss.deviance, coef))

    empty = jnp.zeros((candidates.coef.shape[1], len(candidates.blends)))
    return lax.fori_loop(0, candidates.length, step, empty).T


def scores_rows(family: Family, data: Data) -> bool:
    """Whether a family can score rows one by one."""
    return jax.eval_shape(family.by_rows().row_deviances, data, data.y) is not None


def prediction_errors(family: Family, columns: Array, data: Data, candidates: Candidates) -> Array:
    """(G, L) the deviance in new rows, whose design is `columns` (k, n)."""
    if not scores_rows(family, data):
        return deviances(Loss.of(family, columns, data), candidates)
    copies = frequencies(data)
    ends = jnp.cumsum(copies > 0, dtype=jnp.int32)
    places = jnp.where(copies > 0, ends - 1, len(copies) + _TILE)
    rows = jnp.zeros(len(copies) + _TILE, jnp.int32)
    rows = rows.at[places].set(jnp.arange(len(copies), dtype=jnp.int32), mode="drop")

    def add(tile: Array, total: Array) -> Array:
        own = lax.dynamic_slice_in_dim(rows, tile * _TILE, _TILE)
        counted = jnp.where(tile * _TILE + jnp.arange(_TILE) < ends[-1], copies[own], 0.0)
        predictor = candidates.blended(candidates.coef @ columns[:, own])
        errors = family.by_rows().row_deviances(data.take(own), predictor)
        assert errors is not None
        return total + jnp.where(counted > 0, errors * counted, 0.0).sum(axis=-1)

    empty = jnp.zeros((len(candidates.blends), candidates.coef.shape[1]))
    return lax.fori_loop(0, -(-ends[-1] // _TILE), add, empty)


def validation_errors(problem: Problem, candidates: Candidates) -> Array:
    """(G, L) the deviance for each row of the validation sample."""
    assert problem.validation is not None
    fresh, model = problem.validation.weighed(), problem.model
    columns = jnp.pad(fresh.x.T, ((model.intercepts, 0), (0, 0)), constant_values=1.0)
    coef = jnp.stack([problem.reported(fits.T).T for fits in candidates.coef])
    errors = prediction_errors(model.family, columns, fresh, candidates._replace(coef=coef))
    return errors / total_weight(fresh)


def information_criterion(problem: Problem, bic: Values, value: Array, df: Array) -> Array:
    """AIC or BIC of fits with `df` coefficients, at which the family's likelihood has `value`."""
    dispersion, price = problem.model.family.dispersion, jnp.where(bic, jnp.log(problem.size), 2.0)
    fit = dispersion.scale(value, df, problem.data).log_likelihood
    return price * (df + dispersion.estimated) - 2 * fit
