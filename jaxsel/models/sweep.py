"""The sweep operator: the one piece of linear algebra behind fits, tests and SSVS.

A *tableau* is a symmetric matrix ``[[I, U], [U', c]]``. Sweeping a set M of its columns gives

    rows M, columns M        -inv(I_MM)                       minus the covariance
    rows M, last column      inv(I_MM) U_M                    the Newton step
    other rows and columns   I_jj - I_jM inv(I_MM) I_Mj       information left for a candidate
    other rows, last column  U_j - I_jM inv(I_MM) U_M         its adjusted score
    corner                   c - U_M' inv(I_MM) U_M

A pivot can be undone, so one column enters or leaves a model for the price of an outer product.
Nothing here depends on the units of the columns.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.pytrees import Values

#: A column is aliased when the earlier ones leave less than this share of its sum of squares.
ALIASED = 1e-10
_LARGE, _PANEL = 64, 16


def border(matrix: Array, vector: Array) -> Array:
    """The tableau of `matrix` (k, k) and `vector` (k,), with a zero corner."""
    last = jnp.append(vector, 0.0)
    return jnp.concatenate([jnp.concatenate([matrix, vector[:, None]], axis=1), last[None]])


def pivot(
    rows: Array, row: Array, at: Values, divisor: Array, sign: Values, go: Values, first: Values = 0
) -> Array:
    """Sweep column `at` in (`sign` 1) or back out (`sign` -1), if `go`.

    `rows` are a tableau, or its rows from `first` on. `row` is the tableau's row `at`, and
    `divisor` is ``row[at]``.
    """
    here = jnp.arange(len(row)) == at
    edge = jnp.where(here, -sign, row)
    own, side = (lax.dynamic_slice_in_dim(a, first, len(rows))[:, None] for a in (here, edge))
    return jnp.where(go, jnp.where(own | here, 0.0, rows) - side * (edge / divisor), rows)


def pick(values: Values, at: Values) -> Array:
    """``values[at]`` for an index that is known to be in range."""
    return lax.dynamic_index_in_dim(values, at, keepdims=False, allow_negative_indices=False)


class Swept(NamedTuple):
    """A swept tableau, and the pivot that each column had on its turn."""

    tableau: Array
    pivots: Array


def sweep(tableau: Array, columns: Array, least: Values, floor: Array | None = None) -> Swept:
    """Sweep `columns` (a mask) in order, skipping any whose pivot is not above `least`.

    A pivot below `floor` is raised to it, which gives a direction that has lost its information
    a huge variance instead of a meaningless one.
    """
    least = jnp.where(columns, least, jnp.inf)
    floor = jnp.full(len(columns), -jnp.inf) if floor is None else floor
    if len(columns) > _LARGE:
        return _sweep_panels(tableau, least, floor)

    def step(at: Values, state: Swept) -> Swept:
        row = pick(state.tableau, at)
        found = pick(row, at)
        divisor = jnp.maximum(found, pick(floor, at))
        return Swept(
            pivot(state.tableau, row, at, divisor, 1.0, found > pick(least, at)),
            jnp.where(jnp.arange(len(columns)) == at, found, state.pivots),
        )

    start = Swept(tableau, jnp.zeros(len(columns)))
    return step(0, start) if len(columns) == 1 else lax.fori_loop(0, len(columns), step, start)


def _sweep_panels(tableau: Array, least: Array, floor: Array) -> Swept:
    """Sweep a few columns of their own rows, then update all other rows by one matrix product."""
    size, slots = len(least), jnp.arange(_PANEL)

    def panel(number: Array, state: Swept) -> Swept:
        first = jnp.minimum(number * _PANEL, size - _PANEL)  # the last overlaps the one before
        own = first + slots
        limits = jnp.where(own < number * _PANEL, jnp.inf, least[own])
        rows = lax.dynamic_slice_in_dim(state.tableau, first, _PANEL)

        def step(rows: Array, slot: Array) -> tuple[Array, Values]:
            row = pick(rows, slot)
            found = pick(row, first + slot)
            go, divisor = found > pick(limits, slot), jnp.maximum(found, pick(floor, first + slot))
            scaled = jnp.where(go, row / divisor, 0.0)
            return pivot(rows, row, first + slot, divisor, 1.0, go, first), (row, scaled, found)

        rows, (edges, scaled, found) = lax.scan(step, rows, slots)
        whole = lax.dynamic_update_slice_in_dim(state.tableau - edges.T @ scaled, rows, first, 0)
        found = jnp.where(own < number * _PANEL, state.pivots[own], found)
        return Swept(
            lax.dynamic_update_slice_in_dim(whole, rows.T, first, 1),
            lax.dynamic_update_slice_in_dim(state.pivots, found, first, 0),
        )

    return lax.fori_loop(0, -(-size // _PANEL), panel, Swept(tableau, jnp.zeros(size)))


def inverse(tableau: Array, columns: Array) -> Array:
    """The inverse of the block of `columns`, read from their swept tableau; zero elsewhere."""
    size = len(columns)
    return jnp.where(columns[:, None] & columns, -tableau[:size, :size], 0.0)
