"""The exact likelihood of matched sets with several cases, by a recursion over their rows."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.ordering import group_bounds, take
from jaxsel.models.sweep import pick

# A row this far above its set's m-th highest is in every subset that counts in a double, and a row
# this far below is in none. Clipping there loses nothing, and keeps the derivatives finite.
_REACH = 200.0
_KEPT_STATES = 2**18  # numbers that derivatives may keep for a column, before they are recomputed


def log_shares(
    predictor: Array, y: Array, used: Array, starts: Array, cases: Array, most: int
) -> Array:
    """(n,) terms whose sum over a set is the log probability that its cases are the ones seen.

    Rows are sorted by set, with cases last. `starts` marks a set's first row. Each row has its
    set's number of `cases`, which is at most `most`. The recursion runs from a set's last row.
    """
    ends, slot = jnp.roll(starts, -1), jnp.clip(cases - 1, 0, most - 1)

    def rank(highest: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        value, fresh, slot = row
        highest = jnp.where(fresh, -jnp.inf, highest)
        highest = jnp.maximum(highest, jnp.minimum(_shifted(highest, jnp.inf), value))
        return highest, pick(highest, slot)

    def add(ratios: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        # With S[m] the sum, over subsets of m rows so far, of their products of risks,
        # ratios[m] is S[m + 1] / S[m]. Unlike the sums, it stays on the scale of a risk.
        risk, fresh, slot = row
        ratios = jnp.where(fresh, 0.0, ratios)
        own = jnp.where(jnp.arange(most) == slot, ratios, 0.0).sum()
        return (ratios + risk) * _shifted(ratios / (ratios + risk), 1.0), own

    fixed = jnp.where(used, lax.stop_gradient(predictor), -jnp.inf)
    level = lax.scan(rank, jnp.zeros(most), (fixed, ends, slot), reverse=True)[1]
    above = jnp.where(used, predictor - take(level, group_bounds(starts)[0]), -2 * _REACH)
    clipped = jnp.where(jnp.abs(above) < _REACH, above, _REACH * jnp.sign(above))
    risk = jnp.exp(clipped)
    before = _scan_back(add, jnp.zeros(most), (risk, ends, slot))
    # The cases alone are one subset. Each control then multiplies the sum over subsets by this.
    control = used & (y == 0)
    growth = jnp.log(before + risk) - jnp.log(jnp.where(control, before, 1.0))
    excess = above - clipped
    return y * excess - jnp.maximum(excess, 0.0) - jnp.where(control, growth, 0.0)


def _scan_back(step: Callable, state: Array, rows: tuple[Array, ...]) -> Array:
    """The outputs of a reverse scan, whose derivatives keep few states and recompute the rest.

    Blocks within blocks keep as many states as the logarithm of the number of rows.
    """
    count, room = len(rows[0]), max(_KEPT_STATES // len(state), 32)
    levels = max(math.ceil(math.log(count, room)), 1)
    side = math.ceil(count ** (1 / levels))
    shape = (-(-count // side ** (levels - 1)), *[side] * (levels - 1))
    spare = math.prod(shape) - count  # copies of the first row, which come too late to matter
    blocks = tuple(jnp.pad(values, (spare, 0), mode="edge").reshape(shape) for values in rows)
    for _ in shape:
        step = partial(lax.scan, jax.checkpoint(step, prevent_cse=False), reverse=True)
    return step(state, blocks)[1].ravel()[spare:]


def _shifted(values: Array, first: float) -> Array:
    return jnp.pad(values[:-1], (1, 0), constant_values=first)
