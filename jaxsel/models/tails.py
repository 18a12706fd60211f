"""Log p-values that stay distinct far below the smallest double."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy import special

_TINY = 1e-290


def chi_squared_log_p(statistic: Array, df: Array, max_df: int) -> Array:
    """The log upper tail of chi-squared, by its finite series for whole `df` up to `max_df`."""
    statistic = jnp.maximum(statistic, 0.0)
    log_p = math.log(2) + special.log_ndtr(-jnp.sqrt(statistic))
    if max_df == 1:
        return log_p
    half = statistic[..., None] / 2
    powers = df[..., None] / 2 - jnp.arange(1, max_df // 2 + 1)
    series = special.xlogy(powers, half) - half - special.gammaln(powers + 1)
    total = special.logsumexp(jnp.where(powers >= 0, series, -jnp.inf), axis=-1)
    return jnp.minimum(jnp.where(df % 2 == 1, jnp.logaddexp(log_p, total), total), 0.0)


def f_log_p(statistic: Array, df: Array, residual_df: Array) -> Array:
    """The log upper tail of the F distribution."""
    a, b = jnp.maximum(residual_df, 1.0) / 2, jnp.maximum(df, 1) / 2
    x = a / (a + b * jnp.maximum(jnp.nan_to_num(statistic), 0.0))
    p = special.betainc(a, b, x)
    # Past underflow, the first convergent of the continued fraction is accurate enough to rank.
    far = a * jnp.log(x) + b * jnp.log1p(-x) - jnp.log(a - a * x * (a + b) / (a + 1))
    far += special.gammaln(a + b) - special.gammaln(a) - special.gammaln(b)
    return jnp.where(p > _TINY, jnp.log(p), far)
