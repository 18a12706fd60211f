"""The draws that a run keeps, in bounded room, and their quantiles."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

_BLOCK = 64  # rows
_HALVINGS = 24


class Draws(NamedTuple):
    """Every `stride`-th draw of each chain, in the first `rows` rows."""

    coef: Array  # (capacity, chains, k), in the data's units
    gamma: Array  # (capacity, chains, T)
    rows: Array
    stride: Array

    def extended(self, index: Array, kept: Array, coef: Array, gamma: Array) -> "Draws":
        """With those of the draws numbered `index` that are `kept` and fall on the stride."""
        kept &= index % self.stride == 0
        rows = jnp.where(kept, index // self.stride, len(self.coef))
        return Draws(
            self.coef.at[rows].set(coef, mode="drop"),
            self.gamma.at[rows].set(gamma, mode="drop"),
            self.rows + kept.sum(dtype=jnp.int32),
            self.stride,
        )

    def thinned(self) -> "Draws":
        """Make room by keeping every second draw."""
        coef, gamma = (jnp.concatenate([rows[::2]] * 2) for rows in (self.coef, self.gamma))
        return Draws(coef, gamma, (self.rows + 1) // 2, self.stride * 2)

    def quantiles(self, shares: Array, reach: Array, centre: Array) -> Array:
        """(Q, k) quantiles of the coefficients, which lie within `reach` of their `centre`.

        They are NumPy's, found by bisection: a sort would take longer than the sampling did.
        """
        position = (self.rows * self.coef.shape[1] - 1) * shares[:, None]
        rank, shape = jnp.floor(position), (len(shares), len(centre))

        def count(bound: Array) -> Array:
            return self._fold(lambda v: (v <= bound[..., None]).sum(-1, float), jnp.add, 0.0, shape)

        def next_above(bound: Array) -> Array:
            def least(values: Array) -> Array:
                return jnp.where(values > bound[..., None], values, jnp.inf).min(axis=-1)

            return self._fold(least, jnp.minimum, jnp.inf, shape)

        def halve(step: Array, low: Array) -> Array:
            middle = low + reach * 0.5**step
            return jnp.where(count(middle) <= rank, middle, low)

        below = next_above(
            lax.fori_loop(0, _HALVINGS, halve, jnp.broadcast_to(centre - reach, shape))
        )
        above = jnp.where(count(below) > rank + 1, below, next_above(below))
        return below + (position - rank) * (above - below)

    def _fold(self, measure: Callable, join: Callable, start: float, shape: tuple) -> Array:
        """Join `measure` of each (k, draws) block of the rows in use. Other draws are infinite."""
        capacity, _, width = self.coef.shape
        size = min(_BLOCK, capacity)

        def add(number: Array, total: Array) -> Array:
            first = jnp.minimum(number * size, capacity - size)
            rows = first + jnp.arange(size)
            used = ((rows >= number * size) & (rows < self.rows))[:, None, None]
            block = jnp.where(used, lax.dynamic_slice_in_dim(self.coef, first, size), jnp.inf)
            return join(total, measure(block.reshape(-1, width).T))

        return lax.fori_loop(0, -(-self.rows // size), add, jnp.full(shape, start))
