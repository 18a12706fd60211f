"""How well a predictor ranks events."""

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import Data, frequencies, weighted
from jaxsel.models.ordering import (
    decaying_sum,
    group_bounds,
    group_starts,
    running_sum,
    sort_order,
    take,
)


def concordance(predictor: Array, data: Data, shared_weights: bool = False) -> Array:
    """Harrell's C within strata, which without times is the area under the ROC curve.

    Each event is compared with the rows that outlast it, in time n log n: those rows are a range
    of the sorted data, and the ranks below its own in that range are counted one bit at a time.

    With `shared_weights` a frequency repeats a whole stratum, so a pair counts it only once.
    """
    if data.entry is not None:
        return concordance(jnp.tile(predictor, 2), _less_absent(data))
    if data.time is None and data.strata is None:
        return _area(predictor, data)
    keys = [
        key for key in (data.strata, None if data.time is None else -data.time) if key is not None
    ]
    order = sort_order([*keys, data.y])
    keys, event = [take(key, order) for key in keys], take(data.y, order)
    high = group_bounds(group_starts([*keys, event]))[0]
    low = 0 * high if data.strata is None else group_bounds(group_starts(keys[:1]))[0]
    copies = None if data.weights is None else take(data.weights, order)
    event = weighted(event, copies)
    if copies is not None and shared_weights:
        copies = (copies > 0).astype(float)

    def between(low: Array, high: Array, counts: Array | None) -> Array:
        if counts is None:
            return high - low
        before = jnp.pad(counts.cumsum(), (1, 0))
        return before[high] - before[low]

    pairs = event @ between(low, high, copies)
    predictor = take(predictor, order)
    by_risk = sort_order([predictor])
    rank = jnp.zeros_like(high).at[by_risk].set(group_bounds(group_starts([predictor[by_risk]]))[0])
    bits, rows = max(len(rank) - 1, 1).bit_length(), jnp.arange(len(rank), dtype=jnp.int32)

    def next_bit(level: Array, state: tuple) -> tuple:
        values, copies, low, high, below = state
        shift = (bits - 1 - level).astype(jnp.int32)
        ones, mine = (values >> shift) & 1 == 1, (rank >> shift) & 1 == 1
        zeros = jnp.pad((~ones).cumsum(dtype=jnp.int32), (1, 0))

        def moved(position: Array, bit: Array) -> Array:
            return jnp.where(bit, zeros[-1] + position - zeros[position], zeros[position])

        def partitioned(values: Array) -> Array:
            return jnp.zeros_like(values).at[moved(rows, ones)].set(values, unique_indices=True)

        copies = None if copies is None else partitioned(copies)
        below += jnp.where(mine, between(zeros[low], zeros[high], copies), 0)
        return partitioned(values), copies, moved(low, mine), moved(high, mine), below

    start = rank, copies, low, high, 0 * between(low, high, copies)
    _, copies, low, high, below = lax.fori_loop(0, bits, next_bit, start)
    return event @ (below + 0.5 * between(low, high, copies)) / pairs


def _area(predictor: Array, data: Data) -> Array:
    """Every event is compared with every other row, so running sums count them."""
    bits = lax.bitcast_convert_type(jnp.where(predictor == 0, 0.0, predictor), jnp.uint64)
    order = sort_order([jnp.where(bits >> 63 == 1, ~bits, bits | jnp.uint64(1 << 63))])
    copies, starts = take(frequencies(data), order), group_starts([take(predictor, order)])
    events = take(data.y, order) * copies
    others = copies - events
    below = decaying_sum(others, jnp.ones_like(others))
    # Of the others in a row's tie, `below` has all that come before it and none that come after.
    tied = running_sum(others, starts, reverse=True) - running_sum(others, starts)
    return events @ (below + (tied - others) / 2) / (events.sum() * others.sum())


def _less_absent(data: Data) -> Data:
    """With each row again, censored at its entry and of negative weight, to undo its early part."""
    copies, strata = frequencies(data), None if data.strata is None else jnp.tile(data.strata, 2)
    pairs = (data.y, 0 * data.y), (data.time, data.entry), (copies, -copies)
    y, time, weights = (jnp.concatenate(pair) for pair in pairs)
    return Data(None, y, time, strata, weights)
