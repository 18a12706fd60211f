"""Null data: fixed covariates, with outcomes that have nothing to do with them."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models import Data
from jaxsel.models.data import ROLES
from jaxsel.models.ordering import sort_order
from jaxsel.precision import require_float64

NullScheme = Literal["permutation", "coin_flip"]


def null_data(key: Array, data: Data, scheme: NullScheme = "permutation") -> Data:
    """Replace the outcome.

    ``"permutation"`` shuffles outcomes, with their times, within strata or matched sets.
    ``"coin_flip"`` flips each 0/1 label with probability one half, so the number of cases varies.
    """
    require_float64()
    lots = jax.random.uniform(key, data.y.shape, jnp.float64)
    if scheme == "coin_flip":
        return data._replace(y=jnp.where(lots < 0.5, 1.0 - data.y, data.y))
    if data.weights is not None:  # padding stays where it is
        lots = jnp.where(data.weights > 0, lots, 1.0)
    if data.strata is None:
        rows = sort_order([lots])
    else:
        shuffled = sort_order([data.strata, lots])
        rows = jnp.zeros_like(shuffled).at[sort_order([data.strata])].set(shuffled)
    outcome = {name: values for name, values in data.roles().items() if ROLES[name].outcome}
    return data._replace(**{name: jnp.asarray(values)[rows] for name, values in outcome.items()})
