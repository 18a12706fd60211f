"""How well given coefficients predict a data set."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import Data, weighted
from jaxsel.models.families import Logistic
from jaxsel.models.ordering import group_bounds, group_starts, sort_order, take
from jaxsel.models.problem import Model


def performance(data: Data, model: Model, coef: Array) -> dict[str, Array]:
    """Measures of prediction for `coef` (k,). A missing coefficient counts as 0.

    Linear models give ``mse`` and ``r2``; models for events give ``concordance``, and logistic
    ones ``brier`` too. Any other family gives its mean ``log_likelihood``. Only matched
    sets may have weights.
    """
    coef, family = jnp.nan_to_num(coef), model.family
    predictor = (data.x * coef[model.intercepts :]).sum(axis=1) + coef[: model.intercepts].sum()
    if family.least_squares:
        error = jnp.mean((data.y - predictor) ** 2)
        return {"mse": error, "r2": 1 - error / data.y.var()}
    if not family.binary:
        rows, outcome = family.prepare(predictor[None], data)
        return {"log_likelihood": family.log_likelihood(outcome, rows[0]) / len(predictor)}
    measures = {"concordance": concordance(predictor, data)}
    if isinstance(family, Logistic):
        measures["brier"] = jnp.mean((data.y - jax.nn.sigmoid(predictor)) ** 2)
    return measures


def concordance(predictor: Array, data: Data) -> Array:
    """Harrell's C within strata, which without times is the area under the ROC curve.

    Each event is compared with the rows that outlast it, in time n log n: those rows are a range
    of the sorted data, and the ranks below its own in that range are counted one bit at a time.
    """
    keys = [
        key for key in (data.strata, None if data.time is None else -data.time) if key is not None
    ]
    order = sort_order([*keys, data.y])
    keys, event = [take(key, order) for key in keys], take(data.y, order)
    high = group_bounds(group_starts([*keys, event]))[0]
    low = 0 * high if data.strata is None else group_bounds(group_starts(keys[:1]))[0]
    event = weighted(event, None if data.weights is None else take(data.weights, order))
    pairs = event @ (high - low)

    predictor = take(predictor, order)
    by_risk = sort_order([predictor])
    rank = jnp.zeros_like(high).at[by_risk].set(group_bounds(group_starts([predictor[by_risk]]))[0])
    bits, rows = max(len(rank) - 1, 1).bit_length(), jnp.arange(len(rank), dtype=jnp.int32)

    def next_bit(level: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        values, low, high, below = state
        shift = (bits - 1 - level).astype(jnp.int32)
        ones, mine = (values >> shift) & 1 == 1, (rank >> shift) & 1 == 1
        zeros = jnp.pad((~ones).cumsum(dtype=jnp.int32), (1, 0))

        def moved(position: Array, bit: Array) -> Array:
            return jnp.where(bit, zeros[-1] + position - zeros[position], zeros[position])

        below += jnp.where(mine, zeros[high] - zeros[low], 0)
        values = jnp.zeros_like(values).at[moved(rows, ones)].set(values, unique_indices=True)
        return values, moved(low, mine), moved(high, mine), below

    _, low, high, below = lax.fori_loop(0, bits, next_bit, (rank, low, high, 0 * rank))
    return event @ (below + 0.5 * (high - low)) / pairs
