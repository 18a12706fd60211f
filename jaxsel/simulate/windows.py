"""Keys that draw some rows of a sample of any size, so that one program serves all sizes.

Threefry hashes each element's position in the flattened array. A window's key knows the size of
the sample and its own first row. It takes the last axis of a draw for the rows, and hashes the
positions that they have in the whole sample: the numbers are those of one draw of all rows.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.random import define_prng_impl, threefry2x32_p
from jax.extend.random import threefry_prng_impl as _plain

from jaxsel.pytrees import Values


def window(key: Array, size: Values, first: Values = 0) -> Array:
    """`key`, for the rows from `first` on of a sample of `size`."""
    place = jnp.stack([jnp.asarray(value).astype(jnp.uint32) for value in (size, first)])
    return jax.random.wrap_key_data(
        jnp.concatenate([jax.random.key_data(key), place]), impl=_WINDOW
    )


def _with_place(keys: Array, data: Array) -> Array:
    return jnp.concatenate([keys, jnp.broadcast_to(data[2:], keys.shape)], axis=-1)


def _bits(data: Array, width: int, shape: tuple[int, ...]) -> Array:
    size, first = data[2:].astype(jnp.uint64)
    flat = math.prod(shape[:-1]), shape[-1]
    down, across = (lax.broadcasted_iota(jnp.uint64, flat, axis) for axis in (0, 1))
    position = (down * size + first + across).reshape(shape)
    halves = ((position >> 32).astype(jnp.uint32), position.astype(jnp.uint32))
    high, low = threefry2x32_p.bind(data[0], data[1], *halves)
    if width == 64:
        return high.astype(jnp.uint64) << 32 | low
    return (high ^ low).astype(f"uint{width}")


_WINDOW = define_prng_impl(
    key_shape=(4,),
    seed=lambda seed: jnp.pad(_plain.seed(seed), (0, 2)),
    split=lambda data, shape: _with_place(_plain.split(data[:2], shape), data),
    fold_in=lambda data, number: _with_place(_plain.fold_in(data[:2], number), data),
    random_bits=_bits,
    name="jaxsel_window",
)
