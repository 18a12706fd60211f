"""A sum of logarithms as the logarithm of a product, since a CPU takes logs one at a time."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

_FACTORS = 1000  # numbers in [1, 2] whose product cannot overflow
_FRACTION_BITS, _BIAS = 52, 1023


def log_product(factors: Array) -> Array:
    """The sum of the logs of numbers in [1, 2]."""
    groups = -(-len(factors) // _FACTORS)
    padded = jnp.pad(factors, (0, -len(factors) % groups), constant_values=1.0)
    return jnp.log(padded.reshape(groups, -1).prod(axis=1)).sum()


@jax.custom_jvp
def sum_of_logs(values: Array) -> Array:
    """The same for any numbers, split into fractions and powers of two. NaN unless it is finite."""
    bits = lax.bitcast_convert_type(values, jnp.int64)
    fractions = bits & ((1 << _FRACTION_BITS) - 1) | _BIAS << _FRACTION_BITS
    powers = jnp.where((values > 0) & (values < jnp.inf), (bits >> _FRACTION_BITS) - _BIAS, jnp.nan)
    return math.log(2) * powers.sum() + log_product(lax.bitcast_convert_type(fractions, float))


sum_of_logs.defjvps(lambda change, _, values: (change / values).sum())
