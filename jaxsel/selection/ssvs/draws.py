"""The draws that a run keeps, in bounded room, and their quantiles."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models.sweep import pick
from jaxsel.passes import unless_known
from jaxsel.pytrees import cropped, put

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

    def with_room(self, length: Array) -> "Draws":
        """With room for a chain of this `length`, if need be by keeping every second draw."""

        def thin(draws: Draws) -> Draws:
            every_second = 2 * jnp.arange(len(draws.coef))
            coef, gamma = (jnp.take(rows, every_second, 0, mode="clip") for rows in draws[:2])
            return Draws(coef, gamma, (draws.rows + 1) // 2, draws.stride * 2)

        # A conditional would copy the draws even when it left them as they are.
        return lax.while_loop(lambda draws: length > len(draws.coef) * draws.stride, thin, self)

    def cropped(self, terms: int, columns: int) -> "Draws":
        """Without so many last terms and columns."""
        return self._replace(coef=cropped(self.coef, columns), gamma=cropped(self.gamma, terms))

    def limits(self, level: Array, mean: Array, sd: Array) -> Array:
        """(3, k) credible limits as `Estimates` holds them, for coefficients that vary.

        Nothing is computed if `level` is NaN.
        """
        shares = jnp.stack([1 - level, 1 + level]) / 2
        reach = 2 * sd / jnp.sqrt(shares[0])  # twice what Chebyshev's inequality needs
        missing = jnp.full((2, len(mean)), jnp.nan)
        find = partial(self.quantiles, shares, reach, mean)
        found = joined(lambda: unless_known(~jnp.isnan(level), find, missing))
        return jnp.where(sd > 0, jnp.pad(found, ((0, 1), (0, 0)), constant_values=jnp.nan), jnp.nan)

    def quantiles(self, shares: Array, reach: Array, centre: Array) -> Array:
        """(Q, k) quantiles of the coefficients, which lie within `reach` of their `centre`.

        They are NumPy's, found by bisection: a sort would take longer than the sampling did.
        """
        position = (self.rows * self.coef.shape[1] - 1) * shares[:, None]
        rank, shape = jnp.floor(position), (len(shares), len(centre))

        columns, blocks = self._by_column()

        def fold(measure: Callable, join: Callable, start: float) -> Array:
            def add(number: Array, total: Array) -> Array:
                return join(total, measure(pick(columns, number)))

            return lax.fori_loop(0, blocks, add, jnp.full(shape, start))

        def count(bound: Array) -> Array:
            return fold(lambda values: (values <= bound[..., None]).sum(-1, float), jnp.add, 0.0)

        def next_above(bound: Array) -> Array:
            def least(values: Array) -> Array:
                return jnp.where(values > bound[..., None], values, jnp.inf).min(axis=-1)

            return fold(least, jnp.minimum, jnp.inf)

        def halve(step: Array, low: Array) -> Array:
            middle = low + reach * 0.5**step
            return jnp.where(count(middle) <= rank, middle, low)

        below = next_above(
            lax.fori_loop(0, _HALVINGS, halve, jnp.broadcast_to(centre - reach, shape))
        )
        above = jnp.where(count(below) > rank + 1, below, next_above(below))
        return below + (position - rank) * (above - below)

    def _by_column(self) -> tuple[Array, Array]:
        """Blocks of (k, draws), in which other draws are infinite, and how many are in use."""
        capacity, chains, width = self.coef.shape
        size = min(_BLOCK, capacity)

        def add(number: Array, blocks: Array) -> Array:
            first = jnp.minimum(number * size, capacity - size)
            rows = first + jnp.arange(size)
            used = ((rows >= number * size) & (rows < self.rows))[:, None, None]
            block = jnp.where(used, lax.dynamic_slice_in_dim(self.coef, first, size), jnp.inf)
            return put(blocks, number, block.reshape(-1, width).T)

        count = -(-self.rows // size)
        empty = jnp.zeros((-(-capacity // size), width, size * chains))
        return lax.fori_loop(0, count, add, empty), count
