"""Linear regression."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data, mean, weighted
from jaxsel.models.families.base import Family, outer_sum


class Rotated(NamedTuple):
    """The outcome after the rotation that makes the design triangular, and the original rows."""

    y: Array
    rows: Array
    data: Data


@dataclass(frozen=True)
class Linear(Family):
    """Least squares. The log-likelihood is -RSS / 2; the error variance is estimated afterwards.

    One QR factorisation replaces the n rows by k + 1 with the same sums of squares. A search
    then costs the same at any n, and a residual sum of squares is never found by subtraction.
    """

    name = "linear"
    least_squares = True

    def prepare(self, design: Array, data: Data) -> tuple[Array, Rotated]:
        root = None if data.weights is None else jnp.sqrt(data.weights)
        joint = weighted(jnp.concatenate([design, data.y[None]]), root)
        triangle = jnp.linalg.qr(joint.T, mode="r").T
        return triangle[:-1], Rotated(triangle[-1], design, data)

    def log_likelihood(self, outcome: Rotated, predictor: Array) -> Array:
        return -0.5 * jnp.sum((outcome.y - predictor) ** 2)

    def varies(self, outcome: Rotated) -> Array:
        return super().varies(outcome.data)

    def null_intercept(self, outcome: Rotated) -> Array:
        return mean(outcome.data.y, outcome.data)

    def information(self, design: Array, outcome: Rotated, predictor: Array) -> tuple[Array, Array]:
        matrix = design @ design.T
        return matrix, jnp.diag(matrix)

    def score_products(self, design: Array, outcome: Rotated, coef: Array) -> Array:
        data = outcome.data
        residual = weighted(data.y - coef @ outcome.rows, data.weights)
        return outer_sum(outcome.rows * residual, data.weights)
