"""The random numbers of one SSVS step."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

CHAINS = 16

_SINE = [(-1) ** j / math.factorial(2 * j + 1) for j in range(9)]  # exact to 1e-19 within pi / 4


class Noise(NamedTuple):
    """What every step needs. Arrays have a row for each chain."""

    increments: Array  # (chains, k) standard normal
    bases: Array  # (chains, k) standard normal
    scan: Array  # (chains, T) uniform
    threshold: Array  # (chains,) uniform
    lots: Array  # (2,) uniform, for choices that all chains share


def draw(key: Array, chains: int, width: int, count: int) -> Noise:
    """For `width` columns and `count` terms."""
    uniforms = jax.random.uniform(key, (chains, 2 * width + count + 2), float, 1e-17)
    normals = box_muller(uniforms[:, :width], uniforms[:, width : 2 * width])
    return Noise(*normals, uniforms[:, 2 * width : -2], uniforms[:, -2], uniforms[:2, -1])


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
    radius = jnp.sqrt(-2 * jnp.log(first))
    return radius * cosine, radius * sine
