"""How well given coefficients predict a data set."""

import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data
from jaxsel.models.problem import Model


def linear_predictor(data: Data, model: Model, coef: Array) -> Array:
    """(n,) for `coef` (k,). A missing coefficient counts as 0."""
    coef = jnp.nan_to_num(coef)
    return (data.x * coef[model.intercepts :]).sum(axis=1) + coef[: model.intercepts].sum()


def performance(data: Data, model: Model, coef: Array) -> dict[str, Array]:
    """The family's measures of prediction."""
    return model.family.measures(linear_predictor(data, model, coef), data)
