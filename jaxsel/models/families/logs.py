"""Sums of many logarithms, found without taking each: a CPU takes logs one at a time."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

_FACTORS = 1000  # numbers in [1, 2] whose product cannot overflow
_FRACTION_BITS, _BIAS = 52, 1023
_SERIES = 16  # terms that leave no error for a ratio of up to a third
_SHIFT = 12  # from which five terms of Stirling's series are exact
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)


def log_product(factors: Array) -> Array:
    """The sum of the logs of numbers in [1, 2]."""
    groups = -(-len(factors) // _FACTORS)
    padded = jnp.pad(factors, (0, -len(factors) % groups), constant_values=1.0)
    return jnp.log(padded.reshape(groups, -1).prod(axis=1)).sum()


@jax.custom_jvp
def sum_of_logs(values: Array) -> Array:
    """The same for any numbers, split into fractions and powers of two. NaN unless it is finite."""
    fractions, powers = _split(values)
    return math.log(2) * powers.sum() + log_product(fractions)


def _split(values: Array) -> tuple[Array, Array]:
    bits = lax.bitcast_convert_type(values, jnp.int64)
    fractions = bits & ((1 << _FRACTION_BITS) - 1) | _BIAS << _FRACTION_BITS
    powers = jnp.where((values > 0) & (values < jnp.inf), (bits >> _FRACTION_BITS) - _BIAS, jnp.nan)
    return lax.bitcast_convert_type(fractions, float), powers


sum_of_logs.defjvps(lambda change, _, values: (change / values).sum())


@jax.custom_jvp
def log_near_one(excess: Array) -> Array:
    """log(1 + excess) for an excess in [0, 1], by the series of 2 artanh, in vector registers."""
    ratio = excess / (2 + excess)
    square, series = ratio * ratio, jnp.zeros_like(ratio)
    for term in reversed(range(_SERIES)):
        series = series * square + 2 / (2 * term + 1)
    return ratio * series


log_near_one.defjvps(lambda change, _, excess: change / (1 + excess))


@jax.custom_jvp
def each_log(values: Array) -> Array:
    """The logs of positive numbers, in vector registers. NaN where one is not finite."""
    fractions, powers = _split(values)
    return math.log(2) * powers + log_near_one(fractions - 1)


each_log.defjvps(lambda change, _, values: change / values)


def log_falling(share: Array, count: Array) -> Array:
    """The sum of log(1 - share * r / count) over r = 0, ..., count - 1, for 0 < share <= 1.

    It is a difference of log gamma functions, written so that a small share loses no digits.
    """
    step = share / count
    least = 1 - share + step  # the last factor

    def remainder(inverse: Array) -> Array:
        return inverse * jnp.polyval(jnp.array(_STIRLING[::-1]), inverse**2)

    low = least + _SHIFT * step
    high = low + share
    shifted = (low / step - 0.5) * jnp.log1p(share / low) + count * (jnp.log(high) - 1)
    shifted += remainder(step / high) - remainder(step / low)
    return shifted - jnp.log1p(share / (least + jnp.arange(_SHIFT)[:, None] * step)).sum(axis=0)
