"""What a fit maximises: the log-likelihood, alone or with a penalty."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxsel.backend import for_one_core
from jaxsel.models.families.base import Outcome
from jaxsel.models.problem import ROUNDING, Problem
from jaxsel.models.sweep import ALIASED, inverse, sweep
from jaxsel.pytrees import blank, put

_TILES, _SHORTEST_TILE = 16, 256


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
        problem, whole = self.problem, coef if self.held is None else coef + self.held

        def part(design: Array, outcome: Outcome, _: None) -> tuple[tuple[Array, Array], Array]:
            predictor = whole @ design
            value, residual = problem.model.family.evaluate(outcome, predictor)
            if self.firth is not None:
                penalty, slope = self.firth.at(problem, predictor)
                value, residual = value + penalty, residual + slope
            return (value, design @ residual), predictor

        (value, score), predictor = self._summed(part, None)
        if self.precision is not None:
            pull = self.precision @ coef
            value, score = value - 0.5 * coef @ pull, score - pull
        return Point(coef, predictor, value, score)

    def information(self, predictor: Array) -> tuple[Array, Array]:
        """The information (without Firth's penalty), and the size of each column's entry."""
        problem = self.problem
        family = problem.model.family
        (matrix, magnitude), _ = self._summed(
            lambda *own: (family.information(*own), None), predictor
        )
        if self.precision is not None:
            return matrix + self.precision, jnp.zeros_like(magnitude)
        return matrix, magnitude + ROUNDING * problem.size * problem.centre**2

    def _summed(self, part: Callable, predictor: Array | None) -> tuple[Any, Any]:
        """``sums, by_row = part(design, outcome, predictor)``.

        Rows that may end in padding are taken a tile at a time, as far as the last that counts.
        """
        problem, rows = self.problem, self.problem.design.shape[1]
        design, outcome, tile = problem.design, problem.outcome, max(_SHORTEST_TILE, rows // _TILES)
        may = for_one_core.value and self.firth is None and problem.model.family.separable(outcome)
        if not (may and outcome.weights is not None and rows > 2 * tile and rows & (rows - 1) == 0):
            return part(design, outcome, predictor)

        def at(start: Array) -> tuple[Any, Any]:
            cut = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=tile)
            return part(cut(design, axis=1), *jax.tree.map(cut, (outcome, predictor)))

        def add(number: Array, totals: tuple[Any, Any]) -> tuple[Any, Any]:
            sums, by_row = at(number * tile)
            return jax.tree.map(jnp.add, totals[0], sums), put(totals[1], number, by_row)

        sums, by_row = jax.eval_shape(at, 0)
        last = jnp.where(outcome.weights != 0, jnp.arange(rows, dtype=jnp.int32), 0).max()
        start = blank(sums), blank(by_row, rows // tile)
        sums, by_row = lax.fori_loop(jnp.int32(0), last // tile + 1, add, start)
        return sums, jax.tree.map(jnp.ravel, by_row)
