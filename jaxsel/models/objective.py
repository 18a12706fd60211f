"""What a fit maximises: the log-likelihood, alone or with a penalty."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxsel.models.problem import ROUNDING, Problem
from jaxsel.models.sweep import ALIASED, inverse, sweep


class Point(NamedTuple):
    """The objective at one value of the coefficients."""

    coef: Array  # (k,)
    predictor: Array  # (rows,)
    value: Array
    score: Array  # (k,)


class Jeffreys(NamedTuple):
    """Firth's penalty: half the log determinant of the information of some columns.

    It is found for an orthonormal basis of them, where near collinearity costs no digits.
    """

    basis: Array  # (k, rows)
    columns: Array  # (k,) mask, without the aliased ones
    constant: Array

    @classmethod
    def of(cls, problem: Problem, columns: Array) -> "Jeffreys":
        """For the (k,) mask `columns`."""
        matrix, magnitude = Objective(problem).information(problem.null_coef() @ problem.design)
        columns &= sweep(matrix, columns, ALIASED * magnitude).pivots > ALIASED * magnitude
        root = lax.linalg.cholesky(
            jnp.where(columns[:, None] & columns, matrix, jnp.eye(len(matrix)))
        )
        basis = solve_triangular(root, problem.design * columns[:, None], lower=True)
        return cls(basis, columns, jnp.log(jnp.diag(root)).sum())

    def at(self, problem: Problem, predictor: Array) -> tuple[Array, Array]:
        """The penalty, and its derivative by the predictor. NaN where information has vanished."""

        def information(predictor: Array) -> tuple[Array, Array]:
            return problem.model.family.information(self.basis, problem.outcome, predictor)

        matrix, pull_back, _ = jax.vjp(information, predictor, has_aux=True)
        tableau, pivots = sweep(matrix, self.columns, -jnp.inf)
        (slope,) = pull_back(0.5 * inverse(tableau, self.columns))
        return self.constant + 0.5 * jnp.log(jnp.where(self.columns, pivots, 1.0)).sum(), slope


class Objective(NamedTuple):
    """The log-likelihood of `problem`, plus the penalties that are given.

    Attributes
    ----------
    firth : optional
        Add Firth's penalty.
    precision : (k, k), optional
        Add the log density of a normal prior of mean zero.
    held : (k,), optional
        Fixed coefficients of columns that are not being fitted.
    """

    problem: Problem
    firth: Jeffreys | None = None
    precision: Array | None = None
    held: Array | None = None

    def at(self, coef: Array) -> Point:
        """The value and the gradient."""
        problem = self.problem
        predictor = (coef if self.held is None else coef + self.held) @ problem.design
        value, residual = problem.model.family.evaluate(problem.outcome, predictor)
        if self.firth is not None:
            penalty, slope = self.firth.at(problem, predictor)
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
        return matrix, magnitude + ROUNDING * problem.size * problem.centre**2
