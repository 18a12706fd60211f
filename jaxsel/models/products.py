"""Weighted sums of products of columns: the work behind every information matrix."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsel.backend import SEVERAL_SUMS, SUM_WIDEST, for_one_core
from jaxsel.models.data import weighted

_STRETCH_CELLS = 30_000
_FEW_ROWS = 64
_BLOCK = 4  # the side of a square of sums that are taken in one pass
_CACHED_CELLS, _LANES = 3072, 8  # of a block that stays in the nearest cache; of a vector register


def cross_products(rows: Array, factors: Array | None) -> Array:
    """``(rows * factors) @ rows.T``, in stretches that stay in the cache and need no large copy."""
    width, count = rows.shape
    length = max(_STRETCH_CELLS // width, 512)
    if for_one_core.value and width <= SUM_WIDEST and not SEVERAL_SUMS:
        return _circle(rows, factors)
    product = _triangle if for_one_core.value and width <= SUM_WIDEST else _product

    def stretch(start: Array | int, size: int) -> Array:
        part = lax.dynamic_slice_in_dim(rows, start, size, 1)
        share = None if factors is None else lax.dynamic_slice_in_dim(factors, start, size)
        return product(part, share)

    if count <= 2 * length:
        return stretch(0, count)
    whole, rest = divmod(count - 1, length)
    last = stretch(whole * length, rest + 1)
    return lax.fori_loop(0, whole, lambda j, total: total + stretch(j * length, length), last)


def times(left: Array, right: Array) -> Array:
    """``left @ right``. A matrix product would keep a small search from being one kernel."""
    if for_one_core.value and len(left) <= _FEW_ROWS:
        return lax.map(lambda row: row @ right, left)
    return left @ right


def _product(rows: Array, factors: Array | None) -> Array:
    return weighted(rows, factors) @ rows.T


@jax.custom_jvp
def _triangle(rows: Array, factors: Array | None) -> Array:
    """Sum only the blocks of the lower triangle, each in vector registers, and mirror them."""
    # Apart, the rows would be gathered once outside a caller's loop, and fill the memory.
    rows, factors = lax.optimization_barrier((rows, factors))
    width = len(rows)
    down, across = np.tril_indices(-(-width // _BLOCK))

    def members(blocks: np.ndarray) -> list[Array]:
        slots = np.minimum(_BLOCK * blocks + np.arange(_BLOCK)[:, None], width - 1)
        return [rows.at[slot].get(mode="promise_in_bounds") for slot in slots]

    right = [weighted(row, factors) for row in members(across)]
    terms = [a * b for a in members(down) for b in right]
    sums = lax.reduce(terms, [np.zeros(())] * len(terms), _add_each, (1,))
    index = np.arange(width)
    i, inner_i = divmod(np.maximum.outer(index, index), _BLOCK)
    j, inner_j = divmod(np.minimum.outer(index, index), _BLOCK)
    position = (inner_i * _BLOCK + inner_j) * len(down) + i * (i + 1) // 2 + j
    return jnp.concatenate(sums).at[position].get(mode="promise_in_bounds")


_triangle.defjvp(lambda values, changes: jax.jvp(_product, values, changes))


@jax.custom_jvp
def _circle(rows: Array, factors: Array | None) -> Array:
    """Pair each row with the half of the rows that follow it round a circle, a block at a time."""
    width, count = rows.shape
    blocks = -(-count // np.clip(_CACHED_CELLS // width, 64, 256))
    size, half = min(count, _LANES * -(-count // (_LANES * blocks))), width // 2 + 1
    rows, factors = lax.optimization_barrier((rows, factors))

    def add(block: Array, total: Array) -> Array:
        start = jnp.minimum(block * size, count - size)  # the last overlaps the one before
        own = lax.dynamic_slice_in_dim(rows, start, size, 1, allow_negative_indices=False)
        share = (
            1.0
            if factors is None
            else lax.dynamic_slice_in_dim(factors, start, size, allow_negative_indices=False)
        )
        share = jnp.where(start + jnp.arange(size) >= block * size, share, 0.0)
        other = lax.optimization_barrier(own * share)
        ahead = sum(lax.broadcasted_iota(jnp.int32, (width, half), axis) for axis in (0, 1))
        ahead = other.at[jnp.where(ahead < width, ahead, ahead - width)]
        pairs = own[:, None] * ahead.get(mode="promise_in_bounds", wrap_negative_indices=False)
        return total + pairs.sum(axis=-1)

    sums = lax.fori_loop(0, -(-count // size), add, jnp.zeros((width, half)))
    low, high = np.sort(np.indices((width, width)), axis=0)
    gap = high - low
    place = np.where(gap < half, low * half + gap, high * half + width - gap)
    return sums.ravel().at[place].get(mode="promise_in_bounds")


_circle.defjvp(lambda values, changes: jax.jvp(_product, values, changes))


def _add_each(left: list[Array], right: list[Array]) -> list[Array]:
    return list(map(lax.add, left, right))
