"""Sorting rows into groups, and running sums within them."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

_COUNTING_ROWS = 400  # up to here, comparing all pairs in vector registers beats XLA's sort


def sort_order(keys: Sequence[Array]) -> Array:
    """The stable order of the rows by `keys`, the first key deciding first."""
    index = jnp.arange(len(keys[0]), dtype=jnp.int32)

    def compared() -> Array:
        return lax.sort((*keys, index), num_keys=len(keys))[-1]

    def packed() -> Array:
        # A CPU sorts a lone array several times as fast, so row numbers replace a key's last bits.
        low = jnp.uint64((1 << len(index).bit_length()) - 1)
        rows = lax.sort(keys[0] & ~low | index.astype(jnp.uint64), is_stable=False) & low
        order = rows.astype(jnp.int32)
        ordered = take(keys[0], order)
        return lax.cond((ordered[1:] >= ordered[:-1]).all(), lambda: order, compared)

    if len(index) > _COUNTING_ROWS:
        packs = len(keys) == 1 and keys[0].dtype == jnp.uint64
        return lax.platform_dependent(cpu=packed, default=compared) if packs else compared()
    before = index[:, None] > index
    for key in reversed(keys):
        before = jnp.where(before, key[:, None] >= key, key[:, None] > key)
    rank = before.sum(axis=1, dtype=jnp.int32)
    return jnp.zeros_like(index).at[rank].set(index, unique_indices=True)


def take(values: Array, rows: Array) -> Array:
    """`values` at `rows` of the last axis."""
    return jnp.take(values, rows, axis=-1, mode="clip")


def group_starts(keys: Sequence[Array]) -> Array:
    """Mark the sorted rows whose keys differ from those of the row before."""
    changes = jnp.stack([key[1:] != key[:-1] for key in keys]).any(axis=0)
    return jnp.concatenate([jnp.ones(1, bool), changes])


def group_bounds(starts: Array) -> tuple[Array, Array]:
    """For each row, the first and the last row of its group."""
    index = jnp.arange(len(starts), dtype=jnp.int32)
    first = lax.cummax(jnp.where(starts, index, 0))
    return first, lax.cummin(jnp.where(jnp.roll(starts, -1), index, len(starts)), reverse=True)


def running_sum(values: Array, starts: Array, reverse: bool = False) -> Array:
    """The cumulative sum along the last axis, begun afresh in each group.

    Groups are summed apart, not by differences of one long sum, which would lose the small ones.
    """
    return decaying_sum(values, 1.0 - starts, reverse)


def decaying_sum(values: Array, kept: Array, reverse: bool = False) -> Array:
    """A cumulative sum of which the share `kept` (n,) passes between a row and the one before."""

    def add(before: tuple[Array, Array], row: tuple[Array, Array]) -> tuple[Array, Array]:
        return before[0] * row[1] + row[0], before[1] * row[1]

    return _accumulate(add, values, jnp.roll(kept, -1) if reverse else kept, reverse)


def running_max(values: Array, starts: Array) -> Array:
    """The cumulative maximum of (n,) `values`, begun afresh in each group."""

    def higher(before: tuple[Array, Array], row: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.where(row[1], row[0], jnp.maximum(before[0], row[0])), before[1] | row[1]

    return _accumulate(higher, values, starts, False)


def _accumulate(join: Callable, values: Array, links: Array, reverse: bool) -> Array:
    """Scan the last axis with an associative `join` of (value, link) pairs."""

    def in_turn(rows: Array) -> Array:
        def step(total: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            total = join((total, row[1]), row)[0]
            return total, total

        return lax.scan(step, jnp.zeros(rows.shape[1:]), (rows, links), reverse=reverse)[1]

    def in_parallel(rows: Array) -> Array:
        marks = links.reshape(-1, *[1] * (rows.ndim - 1))
        return lax.associative_scan(join, (rows, marks), reverse=reverse)[0]

    return lax.platform_dependent(values.T, cpu=in_turn, default=in_parallel).T


def unsorted(values: Array, order: Array) -> Array:
    """Undo ``take(values, order)``."""
    rows = jnp.arange(len(order), dtype=order.dtype)
    return take(values, jnp.zeros_like(order).at[order].set(rows, unique_indices=True))
