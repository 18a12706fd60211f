"""Which rows each fold of a cross-validation holds out."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.errors import require
from jaxsel.models import Data, Model
from jaxsel.models.data import frequencies, weighted
from jaxsel.models.ordering import group_starts, sort_order, take, unsorted


def given_folds(numbers: Array, count: int, data: Data) -> Array:
    """(count, n) the copies of each row in each fold, from the original rows' fold `numbers`."""
    require(
        data.origin is not None or len(numbers) == len(data.y),
        f"`folds` has {len(numbers)} fold numbers, but {len(data.y)} rows are used. "
        "Give one for each complete row.",
    )
    rows = jnp.arange(len(data.y)) if data.origin is None else data.origin
    return _held_out(take(numbers, rows), count) * frequencies(data)


def random_folds(key: Array, count: int, data: Data, model: Model) -> Array:
    """The same at random: units are shuffled, then dealt out, those with an event first.

    A unit is a cluster, a matched set, the copies of one row in a resample, or else one person.
    Its place depends on its label alone, so padding changes nothing.
    """
    copies, rows = frequencies(data._replace(weights=data.copies())), jnp.arange(len(data.y))
    labels = data.origin if model.unit is None else getattr(data, model.unit)
    units = (rows if labels is None else labels).astype(jnp.uint32)

    def draws(key: Array) -> Array:
        return jax.vmap(lambda unit: jax.random.key_data(jax.random.fold_in(key, unit))[0])(units)

    events = (data.y > 0) & (model.family.binary and model.unit is None)
    kind = jnp.where(copies > 0, ~events, 2).astype(jnp.uint64)
    places = kind << 62 | (draws(key) >> 2).astype(jnp.uint64) << 32 | units
    order = sort_order([places])
    turns = jnp.cumsum(group_starts([take(places, order)]), dtype=jnp.int32) - 1
    held = _held_out(unsorted(turns % count, order), count)
    if labels is not None or data.weights is None:
        return held * frequencies(data)

    def deal(copy: Array, held: Array) -> Array:
        """A frequency stands for different people, each of whom has a fold."""
        fold = draws(jax.random.fold_in(key, ~copy.astype(jnp.uint32))) % count
        return held + _held_out(fold, count) * (copies > copy)

    most = jnp.nan_to_num(copies.max(), posinf=0).astype(int)
    return weighted(lax.fori_loop(1, most, deal, held * (copies > 0)), data.worth)


def _held_out(folds: Array, count: int) -> Array:
    return (folds == jnp.arange(count)[:, None]).astype(float)
