"""The penalty on standardised coefficients, and how far a point is from optimal under it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.models.loss import Slope
from jaxsel.pytrees import Values

_LEAST_L1_RATIO = 1e-3  # ridge has no penalty that empties the model, so its path starts as this


class Groups(NamedTuple):
    """For each of k design columns, the columns of its term. q is the width of the widest term."""

    members: Values  # (k, q) padded
    filled: Values  # (k, q) false for the padding

    @property
    def single(self) -> bool:
        """Whether every term is one column."""
        return bool(self.members.shape[1] == 1)

    def total(self, values: Array) -> Array:
        """The sum of `values` (..., k) over each column's term."""
        return values if self.single else (values[..., self.members] * self.filled).sum(axis=-1)

    def length(self, values: Array) -> Array:
        """(k,) the Euclidean length of each column's term."""
        return jnp.abs(values) if self.single else jnp.sqrt(self.total(values**2))


class Penalty(NamedTuple):
    """The sum over terms of `lasso` times their length and `ridge` times half its square."""

    lasso: Array  # (k,) equal within a term
    ridge: Array  # (k,)
    groups: Groups

    @property
    def applies(self) -> Array:
        """(k,) the penalised columns."""
        return self.lasso + self.ridge > 0

    def times(self, strength: Array) -> "Penalty":
        """The penalty at one point of a path."""
        return self._replace(lasso=strength * self.lasso, ridge=strength * self.ridge)

    def value(self, coef: Array) -> Array:
        """The penalty of `coef`."""
        length = self.groups.length(coef)
        return (coef**2 * (self.lasso / jnp.where(length > 0, length, 1.0) + self.ridge / 2)).sum()

    def shrunk(self, coef: Array, step: Array) -> Array:
        """The minimiser of `step` times the penalty plus half the squared distance from `coef`."""
        length, cut = self.groups.length(coef), step * self.lasso
        return jnp.where(length > cut, coef * (1 - cut / length), 0.0) / (1 + step * self.ridge)

    def violation(self, point: Slope) -> Array:
        """The largest error in the conditions of optimality. Infinite if there is no telling."""
        length = self.groups.length(point.coef)
        slope = point.gradient + point.coef * (self.ridge + self.lasso / length)
        outside = self.groups.length(point.gradient) - self.lasso
        errors = jnp.where(length > 0, jnp.abs(slope), outside)
        return jnp.where(jnp.isnan(errors), jnp.inf, errors).max()

    def emptying(self, gradient: Array, weights: Array, l1_ratio: Values) -> Array:
        """The least strength that keeps out every penalised term, given its lasso `weights`."""
        pull = jnp.where(self.applies, self.groups.length(gradient) / weights, 0.0)
        return pull.max() / jnp.maximum(l1_ratio, _LEAST_L1_RATIO)
