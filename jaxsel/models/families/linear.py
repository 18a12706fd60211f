"""Linear regression."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.models.data import Data, mean, weighted, with_offset
from jaxsel.models.dispersion import EstimatedDispersion
from jaxsel.models.families.base import Family, PathEnd
from jaxsel.models.products import cross_products
from jaxsel.models.sweep import ALIASED, border, sweep
from jaxsel.pytrees import Values, record


@record
class Gaussian:
    """The predictor plus noise: normal, or a function `errors` of a normal with the same SD."""

    sd: Values = 1.0
    errors: Callable[[Array], Array] | None = None

    name: ClassVar[str] = "normal"
    draws: ClassVar[tuple[str, ...]] = ("y",)
    binary: ClassVar[bool] = False
    by_person: ClassVar[bool] = True

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, None]:
        noise = jax.random.normal(key, predictor.shape, jnp.float64)
        return predictor + self.sd * (noise if self.errors is None else self.errors(noise)), None


class Products(NamedTuple):
    """Sums of products of the columns and of the residuals at `origin`, and the original rows."""

    matrix: Array  # (k, k)
    origin: Array  # (k,) the full model's coefficients, nearly
    score: Array  # (k,)
    rss: Array
    rows: Array
    data: Data


class Linear(Family):
    """Least squares. The log-likelihood is -RSS / 2; the error variance is estimated afterwards.

    Sums of products replace the rows, so a search costs the same at any n, and the "predictor" is
    the coefficients themselves. They are taken about the full fit, whose residuals are computed
    row by row: every other model's RSS is then found by adding, never by subtracting.
    """

    name = "linear"
    title = "Linear regression"
    optional = ("weights", "offset")
    collapsible = True
    quadratic = True
    dispersion = EstimatedDispersion()
    distribution = Gaussian
    path_end = PathEnd(share=0.999)

    def imitate(self, data: Data, predictor: np.ndarray, width: int) -> dict[str, Any]:
        rows = data.counts()
        sd = np.sqrt(rows @ (data.y - predictor) ** 2 / (rows.sum() - width))
        return {"distribution": Gaussian.name, "sd": float(sd)}

    def prepare(self, design: Array, data: Data) -> tuple[Array, Products]:
        data = _less_offset(data)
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

    def by_rows(self) -> Family:
        return _LinearRows()

    def scores(self, design: Array, outcome: Products, coef: Array) -> Array:
        return outcome.rows * weighted(outcome.data.y - coef @ outcome.rows, outcome.data.weights)

    def mean(self, predictor: Array) -> Array:
        return predictor

    def measures(self, predictor: Array, data: Data) -> dict[str, Array]:
        error = mean((data.y - with_offset(predictor, data.offset)) ** 2, data)
        return {"mse": error, "r2": 1 - error / mean((data.y - mean(data.y, data)) ** 2, data)}


class _LinearRows(Family):
    """Least squares on the rows themselves, for when sums of products would be larger."""

    quadratic = Linear.quadratic
    dispersion = Linear.dispersion
    path_end = Linear.path_end

    def log_likelihood(self, outcome: Data, predictor: Array) -> Array:
        return -0.5 * weighted(self.row_deviances(outcome, predictor), outcome.weights).sum()

    def null_intercept(self, outcome: Data) -> Array:
        return mean(_less_offset(outcome).y, outcome)

    def information(self, design: Array, outcome: Data, predictor: Array) -> tuple[Array, Array]:
        matrix = cross_products(design, outcome.weights)
        return matrix, jnp.diag(matrix)

    def row_deviances(self, data: Data, predictor: Array) -> Array:
        return (data.y - with_offset(predictor, data.offset)) ** 2


def _less_offset(data: Data) -> Data:
    return data if data.offset is None else data._replace(y=data.y - data.offset, offset=None)
