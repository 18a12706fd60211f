"""Minus a family's log-likelihood for each row, for any design: the loss that a penalty joins."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data, total_weight
from jaxsel.models.families.base import Family, Outcome
from jaxsel.pytrees import record, static


class Slope(NamedTuple):
    """Coefficients, and the gradient of the loss there."""

    coef: Array
    gradient: Array


@record
class Loss:
    """The loss as a function of the coefficients of `design`."""

    family: Family = static()
    design: Array  # (k, n), in the family's order of rows
    outcome: Outcome
    size: Array

    @staticmethod
    def of(family: Family, design: Array, data: Data) -> "Loss":
        """For a design (k, n) in the order of `data`."""
        family = family.by_rows()
        return Loss(family, *family.prepare(design, data), total_weight(data))

    def null_coef(self, intercepts: int) -> Array:
        """The coefficients from which a path starts."""
        zeros = jnp.zeros(len(self.design))
        return zeros.at[0].set(self.family.null_intercept(self.outcome)) if intercepts else zeros

    def deviance(self, coef: Array) -> Array:
        """Twice the shortfall from the saturated log-likelihood."""
        value = self.family.log_likelihood(self.outcome, coef @ self.design)
        return 2 * (self.family.saturated(self.outcome) - value)

    def slopes(self, predictor: Array) -> Array:
        """(n,) the derivative by each row's predictor."""
        return self.family.evaluate(self.outcome, predictor)[1] * (-1 / self.size)

    def at(self, coef: Array) -> Slope:
        """With the gradient."""
        return Slope(coef, self.design @ self.slopes(coef @ self.design))

    def hessian(self, coef: Array) -> Array:
        """(k, k) the second derivatives."""
        return self.family.information(self.design, self.outcome, coef @ self.design)[0] / self.size

    def curvature(self, predictor: Array) -> Callable[[Array], Array]:
        """The change in `slopes` that a small change in `predictor` makes."""
        return jax.linearize(self.slopes, predictor)[1]

    def of_columns(self, rows: Array) -> "Loss":
        """With other columns, in the family's order of rows."""
        return replace(self, design=rows)

    def compressed(self, origin: Array) -> "Loss":
        """The same function, without the rows if it is quadratic."""
        if not self.family.quadratic:
            return self
        about = self.at(origin), self.deviance(origin), self.hessian(origin)
        return _Quadratic(self.family, self.design, self.outcome, self.size, *about)


@record
class _Quadratic(Loss):
    origin: Slope
    least: Array  # the deviance there
    matrix: Array

    def deviance(self, coef: Array) -> Array:
        slope = self.origin.gradient + self.at(coef).gradient
        return self.least + self.size * ((coef - self.origin.coef) * slope).sum()

    def at(self, coef: Array) -> Slope:
        return Slope(coef, self.origin.gradient + self.matrix @ (coef - self.origin.coef))

    def hessian(self, coef: Array) -> Array:
        return self.matrix
