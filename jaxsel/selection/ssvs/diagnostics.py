"""Means, Monte Carlo errors and split R-hat, from running sums of each half of each chain."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Sums(NamedTuple):
    """Totals over a stretch of each chain, for Q quantities."""

    length: Array
    values: Array  # (chains, Q)
    squares: Array  # (chains, Q)


class Diagnostics(NamedTuple):
    """(Q,) for each quantity. One that never varies has no error and an R-hat of 1."""

    mean: Array
    sd: Array
    mcse: Array
    ess: Array
    rhat: Array
    sd_error: Array  # the Monte Carlo error of `sd`, as a share of it


def diagnose(first: Sums, second: Sums) -> Diagnostics:
    """Compare the half chains. The spread of their means holds all of their autocorrelation.

    The error is never put below that of independent draws, so that a lucky agreement of the
    chains cannot end a run early.
    """
    length = second.length
    means = jnp.concatenate([first.values, second.values]) / length
    squares = jnp.concatenate([first.squares, second.squares]) / length
    within = jnp.maximum(squares - means**2, 0.0).mean(axis=0)
    between = means.var(axis=0, ddof=1)
    variance, draws = within + between, len(means) * length
    error = jnp.maximum(between / len(means), variance / draws)
    varies = variance > 0
    spreads = squares - 2 * means * means.mean(axis=0)
    return Diagnostics(
        means.mean(axis=0),
        jnp.sqrt(variance),
        jnp.sqrt(error),
        jnp.where(varies, variance / error, draws),
        jnp.where(varies, jnp.sqrt(variance / (within * length / (length - 1))), 1.0),
        jnp.where(varies, spreads.std(axis=0, ddof=1) / (2 * variance * len(means) ** 0.5), 0.0),
    )
