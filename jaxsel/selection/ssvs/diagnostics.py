"""Means, Monte Carlo errors and split R-hat, from running sums of each half of each chain."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

_ALTERNATING = 0.5  # the least squared error that is believed, as a share of independent draws'


class Sums(NamedTuple):
    """Totals over each half of each chain, for Q quantities."""

    length: Array  # of a half
    values: Array  # (2, chains, Q)
    squares: Array  # (2, chains, Q)

    def doubled(self, length: Array) -> "Sums":
        """With all draws so far in the first half, and halves of this `length`."""
        first = (jnp.arange(2) == 0)[:, None, None]
        return Sums(length, *(first * (totals[0] + totals[1]) for totals in self[1:]))

    def extended(self, index: Array, kept: Array, values: Array) -> "Sums":
        """With those of the `values` (draws, chains, Q) numbered `index` that are `kept`."""
        halves = (kept & (index // self.length == jnp.arange(2)[:, None])).astype(float)
        more = (jnp.tensordot(halves, power, 1) for power in (values, values**2))
        return Sums(self.length, *map(jnp.add, self[1:], more))


class Diagnostics(NamedTuple):
    """(Q,) for each quantity. One that never varies has no error and an R-hat of 1."""

    mean: Array
    sd: Array
    mcse: Array
    ess: Array
    rhat: Array
    sd_error: Array  # the Monte Carlo error of `sd`, as a share of it


def diagnose(sums: Sums, binary: Array) -> Diagnostics:
    """Compare the half chains. The spread of their means holds all of their autocorrelation.

    The error is never put below that of independent draws, so that a lucky agreement of the
    chains cannot end a run early. Only the (Q,) `binary` quantities can do better, by alternating.
    """
    length = sums.length
    means, squares = (totals.reshape(-1, len(binary)) / length for totals in sums[1:])
    within = jnp.maximum(squares - means**2, 0.0).mean(axis=0)
    between = means.var(axis=0, ddof=1)
    variance, draws = within + between, len(means) * length
    least = jnp.where(binary, jnp.maximum(jnp.abs(1 - 2 * means.mean(axis=0)), _ALTERNATING), 1)
    error = jnp.maximum(between / len(means), least * variance / draws)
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
