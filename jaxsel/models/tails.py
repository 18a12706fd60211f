"""Log p-values that stay distinct far below the smallest double."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy import special

_REACH = 36.0  # exp(-36) is the last digit of a double


def chi_squared_log_p(statistic: Array, df: Array, max_df: int) -> Array:
    """The log upper tail of chi-squared, by its finite series for whole `df` up to `max_df`."""
    statistic = jnp.maximum(statistic, 0.0)
    log_p = _log_erfc(statistic / 2)
    if max_df == 1:
        return log_p
    half = statistic[..., None] / 2
    powers = df[..., None] / 2 - jnp.arange(1, max_df // 2 + 1)
    series = special.xlogy(powers, half) - half - special.gammaln(powers + 1)
    total = special.logsumexp(jnp.where(powers >= 0, series, -jnp.inf), axis=-1)
    return jnp.minimum(jnp.where(df % 2 == 1, jnp.logaddexp(log_p, total), total), 0.0)


def _log_erfc(square: Array) -> Array:
    """log erfc(z) from z**2, by the rule of `f_log_p`. It compiles in a tenth of JAX's time."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    start = jnp.sqrt(square)
    half = _REACH / (jnp.sqrt(square + _REACH) + start) / 2
    past = half[..., None] * (nodes + 1)
    area = half * (weights * jnp.exp(-past * (2 * start[..., None] + past))).sum(axis=-1)
    log_p = jnp.minimum(jnp.log(2 / math.sqrt(math.pi) * area) - square, 0.0)
    return jnp.where(square == 0, 0.0, jnp.where(square == jnp.inf, -jnp.inf, log_p))


def f_log_p(statistic: Array, df: Array, residual_df: Array, max_df: int) -> Array:
    """The log upper tail of F, by a Gauss-Legendre rule: a continued fraction needs a slow loop.

    With t = exp(-s**2 / a), the incomplete beta integral becomes that of a smooth bell in s.
    """
    a, b = jnp.maximum(residual_df, 1.0)[..., None] / 2, jnp.maximum(df, 1)[..., None] / 2
    least = a * jnp.log1p(b * jnp.maximum(jnp.nan_to_num(statistic), 0.0)[..., None] / a)
    nodes, weights = np.polynomial.legendre.leggauss(26 + 6 * math.isqrt(max_df))
    start, room = jnp.sqrt(least), _REACH + 3 * (b - 0.5)
    half = room / (jnp.sqrt(least + room) + start) / 2
    past = half * (nodes + 1)
    rest, fall = -jnp.expm1(-((start + past) ** 2) / a), past * (2 * start + past)
    if max_df == 1:
        total = jnp.log((weights * (start + past) * jnp.exp(-fall) * lax.rsqrt(rest)).sum(axis=-1))
    else:
        terms = (b - 1) * jnp.log(rest) - fall
        total = special.logsumexp(terms, axis=-1, b=weights * (start + past))
    scale = special.gammaln(a + b) - special.gammaln(a + 1) - special.gammaln(b)
    log_p = total + (scale + jnp.log(2 * half) - least)[..., 0]
    return jnp.where(statistic == jnp.inf, -jnp.inf, jnp.minimum(log_p, 0.0))
