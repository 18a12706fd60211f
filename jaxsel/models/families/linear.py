"""Linear regression."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data, mean, weighted
from jaxsel.models.families.base import Family
from jaxsel.models.products import cross_products, outer_sum
from jaxsel.models.sweep import ALIASED, border, sweep


class Products(NamedTuple):
    """Sums of products of the columns and of the residuals at `origin`, and the original rows."""

    matrix: Array  # (k, k)
    origin: Array  # (k,) the full model's coefficients, nearly
    score: Array  # (k,)
    rss: Array
    rows: Array
    data: Data


@dataclass(frozen=True)
class Linear(Family):
    """Least squares. The log-likelihood is -RSS / 2; the error variance is estimated afterwards.

    Sums of products replace the rows, so a search costs the same at any n, and the "predictor" is
    the coefficients themselves. They are taken about the full fit, whose residuals are computed
    row by row: every other model's RSS is then found by adding, never by subtracting.
    """

    name = "linear"
    least_squares = True

    def prepare(self, design: Array, data: Data) -> tuple[Array, Products]:
        matrix, y = cross_products(design, data.weights), weighted(data.y, data.weights)
        least = ALIASED * jnp.diag(matrix)
        tableau, pivots = sweep(border(matrix, design @ y), least > 0, least)
        origin = jnp.where(pivots > least, tableau[-1, :-1], 0.0)
        residual = data.y - origin @ design
        scaled = weighted(residual, data.weights)
        products = Products(matrix, origin, design @ scaled, scaled @ residual, design, data)
        return jnp.eye(len(design)), products

    def log_likelihood(self, outcome: Products, predictor: Array) -> Array:
        shift = predictor - outcome.origin
        return shift @ (outcome.score - 0.5 * outcome.matrix @ shift) - 0.5 * outcome.rss

    def evaluate(self, outcome: Products, predictor: Array) -> tuple[Array, Array]:
        score = outcome.score - outcome.matrix @ (predictor - outcome.origin)
        return self.log_likelihood(outcome, predictor), score

    def varies(self, outcome: Products) -> Array:
        return super().varies(outcome.data)

    def null_intercept(self, outcome: Products) -> Array:
        return mean(outcome.data.y, outcome.data)

    def information(
        self, design: Array, outcome: Products, predictor: Array
    ) -> tuple[Array, Array]:
        used = jnp.diag(design)
        matrix = outcome.matrix * used * used[:, None]
        return matrix, jnp.diag(matrix)

    def score_products(self, design: Array, outcome: Products, coef: Array) -> Array:
        data = outcome.data
        residual = weighted(data.y - coef @ outcome.rows, data.weights)
        return outer_sum(outcome.rows * residual, data.weights)
