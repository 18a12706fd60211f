"""The protocol that a model family fulfils."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data
from jaxsel.models.products import outer_sum, times

#: Whatever a family's `prepare` wants to keep about the outcome: any pytree.
Outcome = Any


class Family(ABC):
    """A likelihood that depends on the coefficients through a linear predictor.

    A subclass needs only `log_likelihood`. Its derivatives then come from autodiff, and every
    selection method works with it. The built-in families override the rest for speed.

    Designs are stored as (columns, rows), with the intercept first if there is one.
    """

    name: ClassVar[str] = "custom"
    #: False where the likelihood conditions any constant away, as Cox's does.
    has_intercept: ClassVar[bool] = True
    #: True for least squares, where one Newton step is exact and an error variance is estimated.
    least_squares: ClassVar[bool] = False
    #: True where `y` must be 0 or 1.
    binary: ClassVar[bool] = False

    # Equal families share a compiled program, so every attribute of a subclass must count.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    @abstractmethod
    def log_likelihood(self, outcome: Outcome, predictor: Array) -> Array:
        """The log-likelihood of the whole data set. By default `outcome` is the `Data`."""

    def prepare(self, design: Array, data: Data) -> tuple[Array, Outcome]:
        """Do the work that all fits to one data set share. May reorder or compress the rows."""
        return design, data

    def varies(self, outcome: Outcome) -> Array:
        """Whether the outcome holds any information."""
        used = True if outcome.weights is None else outcome.weights > 0
        highest = jnp.where(used, outcome.y, -jnp.inf).max()
        return highest > jnp.where(used, outcome.y, jnp.inf).min()

    def null_intercept(self, outcome: Outcome) -> Array:
        """The intercept from which a fit starts."""
        return jnp.zeros(())

    def evaluate(self, outcome: Outcome, predictor: Array) -> tuple[Array, Array]:
        """The log-likelihood, and its derivative by each row's predictor."""
        return jax.value_and_grad(lambda eta: self.log_likelihood(outcome, eta))(predictor)

    def information(self, design: Array, outcome: Outcome, predictor: Array) -> tuple[Array, Array]:
        """The information matrix, and for each column the size against which it counts as zero."""
        _, curvature = jax.linearize(lambda eta: self.evaluate(outcome, eta)[1], predictor)
        matrix = -times(jax.vmap(curvature)(design), design.T)
        return matrix, jnp.diag(matrix)

    def score_products(self, design: Array, outcome: Outcome, coef: Array) -> Array:
        """The middle of the sandwich: summed outer products of the independent units' scores."""
        return outer_sum(design * self.evaluate(outcome, coef @ design)[1], outcome.weights)

    def firth_outcome(
        self, design: Array, outcome: Outcome, coef: Array, inverse: Array
    ) -> Outcome:
        """The outcome whose information gives the standard errors of a Firth fit."""
        return outcome
