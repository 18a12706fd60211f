"""The random numbers of one SSVS step.

They come from SplitMix64 (Steele, Lea and Flood, 2014), seeded by a JAX key. It hashes a counter
in a few operations, where each use of Threefry is a loop to compile and a tenth of a step to run.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsel.models.families.logs import each_log

CHAINS = 16
_ROOM = 2**20  # the numbers that are set aside for each array

_SINE = [(-1) ** j / math.factorial(2 * j + 1) for j in range(9)]  # exact to 1e-19 within pi / 4
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))


class Noise(NamedTuple):
    """What every step needs. Arrays have a row for each chain."""

    normals: Array  # (3, chains, k), for the pseudo-observation, the increments and the bases
    trust: tuple[Array, Array]  # (chains,) standard normal, and uniform
    scan: Array  # (chains, T) uniform
    threshold: Array  # (chains,) uniform
    partners: Array  # (T,) uniform
    lots: Array  # (2,) uniform, for choices that all chains share


def seed(key: Array) -> Array:
    """The start of a stream."""
    return jax.random.bits(key, (), jnp.uint64)


def split_mix(stream: Array, places: Array) -> Array:
    """The numbers of 64 bits at some `places` of a stream, counted from 1."""
    bits = stream + _STRIDE * places
    for shift, factor in _MIXERS:
        bits = (bits ^ (bits >> shift)) * factor
    return bits ^ (bits >> 31)


def uniforms(stream: Array, *shape: int) -> tuple[Array, Array]:
    """The stream further on, and numbers strictly between 0 and 1.

    A longer first axis only adds numbers.
    """
    bits = split_mix(stream, 1 + lax.iota(jnp.uint64, math.prod(shape))).reshape(shape)
    further = stream + np.uint64(int(_STRIDE) * _ROOM % 2**64)
    return further, ((bits >> 12).astype(float) + 0.5) * 2.0**-52


def draw(stream: Array, chains: int, width: int, count: int) -> tuple[Array, Noise]:
    """The stream further on, and the noise for `width` columns and `count` terms."""

    def uniform(*shape: int) -> Array:
        nonlocal stream
        stream, values = uniforms(stream, *shape)
        return values

    def normal(*shape: int) -> Array:
        # Using both would store what they share, which takes longer than finding it again.
        return box_muller(*(uniform(math.prod(shape)) for _ in range(2)))[0].reshape(shape)

    # Columns and terms come first, so that adding some as padding changes no draw.
    normals = lax.optimization_barrier(normal(width, 3, chains)).transpose(1, 2, 0)
    trust = normal(chains), uniform(chains)
    others = uniform(count, chains).T, uniform(chains), uniform(count), uniform(2)
    return stream, Noise(normals, trust, *others)


def box_muller(first: Array, second: Array) -> tuple[Array, Array]:
    """Two normals from two uniforms. A CPU takes sines one at a time, so a series replaces them."""
    quarter = math.pi / 4 * (2 * second - 1)
    series = jnp.zeros(())
    for coefficient in reversed(_SINE):
        series = series * quarter**2 + coefficient
    sine = quarter * series
    cosine = jnp.sqrt(1 - sine**2)
    for _ in range(2):  # double the angle
        sine, cosine = 2 * sine * cosine, 1 - 2 * sine**2
    radius = jnp.sqrt(-2 * each_log(first))
    return radius * cosine, radius * sine
