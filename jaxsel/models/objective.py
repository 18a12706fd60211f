"""What a fit maximises: the log-likelihood, alone or with a penalty."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models.problem import Problem
from jaxsel.models.sweep import ALIASED, inverse, sweep

# Variation below about 1e-13 of a column's mean is rounding error: (1e-13)**2 / ALIASED.
_ROUNDING = 1e-16


class Point(NamedTuple):
    """The objective at one value of the coefficients."""

    coef: Array  # (k,)
    predictor: Array  # (rows,)
    value: Array
    score: Array  # (k,)


class Objective(NamedTuple):
    """The log-likelihood of `problem`, plus the penalties that are given.

    Attributes
    ----------
    firth : (k,) mask, optional
        Add half the log determinant of these columns' information.
    precision : (k, k), optional
        Add the log density of a normal prior of mean zero.
    held : (k,), optional
        Fixed coefficients of columns that are not being fitted.
    """

    problem: Problem
    firth: Array | None = None
    precision: Array | None = None
    held: Array | None = None

    def at(self, coef: Array) -> Point:
        """The value and the gradient."""
        problem = self.problem
        predictor = (coef if self.held is None else coef + self.held) @ problem.design
        value, residual = problem.model.family.evaluate(problem.outcome, predictor)
        if self.firth is not None:
            penalty, slope = self._jeffreys(predictor, self.firth)
            value, residual = value + penalty, residual + slope
        score = problem.design @ residual
        if self.precision is not None:
            pull = self.precision @ coef
            value, score = value - 0.5 * coef @ pull, score - pull
        return Point(coef, predictor, value, score)

    def information(self, predictor: Array) -> tuple[Array, Array]:
        """The information (without Firth's penalty), and the size of each column's entry."""
        problem = self.problem
        family = problem.model.family
        matrix, magnitude = family.information(problem.design, problem.outcome, predictor)
        if self.precision is not None:
            return matrix + self.precision, jnp.zeros_like(magnitude)
        return matrix, magnitude + _ROUNDING * problem.size * problem.centre**2

    def _jeffreys(self, predictor: Array, columns: Array) -> tuple[Array, Array]:
        """Half the log determinant of the information, and its derivative by the predictor."""
        matrix, pull_back, magnitude = jax.vjp(self.information, predictor, has_aux=True)
        least = ALIASED * magnitude
        tableau, pivots = sweep(matrix, columns, least)
        columns &= pivots > least
        (slope,) = pull_back(0.5 * inverse(tableau, columns))
        return 0.5 * jnp.log(jnp.where(columns, pivots, 1.0)).sum(), slope
