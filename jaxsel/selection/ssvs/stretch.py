"""A proposal that multiplies all coefficients that are in by one random factor.

Where the terms can nearly separate an outcome, the posterior reaches much further in that direction
than the surrogate does. A chain that has strayed there refuses every other proposal.
"""

import jax.numpy as jnp
from jax import Array

from jaxsel.selection.ssvs.posterior import Posterior
from jaxsel.selection.ssvs.surrogate import Tuning

_REACH = 3.0  # of the factor's log, in its posterior SDs


def stretched(
    posterior: Posterior, tuning: Tuning, coef: Array, gamma: Array, uniform: Array
) -> tuple[Array, Array]:
    """The proposal for one chain, and the log of its prior ratio times its Jacobian."""
    inside = posterior.by_column(gamma)
    effects = posterior.by_column(jnp.ones_like(gamma)) * tuning.centre
    count = inside.sum(dtype=float)
    curvature = 4 + count + (effects[:, None] * tuning.information * effects).sum()
    log_factor = _REACH * (2 * uniform - 1) / jnp.sqrt(curvature)
    change = inside * jnp.expm1(log_factor) * coef
    middle, loading = coef + change / 2, posterior.intercept_loading
    level = (loading * middle).sum() - posterior.intercept_mean
    slope = (middle - posterior.slab_mean) / posterior.slab_variance
    slope += loading * level / posterior.intercept_variance
    return coef + change, count * log_factor - (slope * change).sum()
