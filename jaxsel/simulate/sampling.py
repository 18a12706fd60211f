"""Case-control samples, with and without matching."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.errors import DataError
from jaxsel.models.ordering import group_bounds, group_starts
from jaxsel.pytrees import Values, blank
from jaxsel.simulate.population import People, Population, draw_population
from jaxsel.simulate.windows import window

MAX_DRAWS = 20_000_000
_BLOCKS = 256, 16_384  # the fewest and the most people who are drawn at once


class Sample(NamedTuple):
    """The people sampled, and whether every quota was filled.

    An unfilled quota raises `DataError`. Under `jit` or `vmap`, which cannot raise, `complete` is
    false and every value is NaN, so that a short sample can never be analysed.
    """

    people: People
    complete: Array


def unfilled(detail: str = "") -> DataError:
    """The error for a quota that cannot be filled."""
    return DataError(
        f"A quota of cases or controls cannot be filled{detail}: the outcome, or a matching "
        "value, is too rare. Ask for fewer, or allow more people to be drawn.",
        "quota",
    )


def sample_case_control(key: Array, people: People, cases: int, controls: int) -> Sample:
    """The literal route: sample cases, then controls, from `people` without replacement."""
    shuffled = people.take(jax.random.permutation(key, len(people.y)))
    slots, found = _quota_slots(shuffled, jnp.zeros(2, jnp.int32), cases, controls, len(people.y))
    sample = _place(blank(people.take(jnp.array(0)), cases + controls), slots, shuffled)
    return _finish(sample, found.sum() == cases + controls)


def draw_case_control(
    key: Array,
    population: Population,
    cases: Values,
    controls: Values,
    max_draws: int = MAX_DRAWS,
    room: int | None = None,
) -> Sample:
    """The fast route: draw people until both quotas are full. The distribution is the same.

    With `room`, the quotas may be traced, and the sample is the first of that many rows.
    """
    return _finish(*_draw_quotas(key, population, cases, controls, max_draws, room))


def draw_matched(
    key: Array,
    population: Population,
    sets: int,
    match: Mapping[str, float],
    cases: int = 1,
    controls: int = 1,
    max_draws: int = MAX_DRAWS,
) -> Sample:
    """Draw matched sets, each a random case with further cases and controls who are like it.

    `match` maps each matching covariate to the width of its bands, or to 0 for equal values.
    """
    index_key, rest_key = jax.random.split(key)
    index, found_index = _draw_quotas(index_key, population, sets, 0, max_draws)
    others = cases + controls - 1
    owner = jnp.repeat(jnp.arange(sets), others)
    wanted_y = jnp.tile(jnp.arange(others) < cases - 1, sets).astype(float)
    wanted = _kinds(index.take(owner)._replace(y=wanted_y), match)
    order = jnp.argsort(wanted)
    wanted = wanted[order]
    quotas = jnp.zeros(len(wanted), jnp.int32).at[jnp.searchsorted(wanted, wanted)].add(1)

    def slots(block: People, found: Array) -> tuple[Array, Array]:
        kinds = _kinds(block, match)
        first = jnp.searchsorted(wanted, kinds)
        first = jnp.where(wanted[jnp.minimum(first, len(wanted) - 1)] == kinds, first, len(wanted))
        queue = jnp.argsort(first)
        turn = jnp.arange(len(queue)) - group_bounds(group_starts([first[queue]]))[0]
        turn = jnp.zeros_like(turn).at[queue].set(turn) + found.at[first].get(mode="clip")
        taken = turn < quotas.at[first].get(mode="fill", fill_value=0)
        found = found.at[first].add(taken.astype(jnp.int32), mode="drop")
        return jnp.where(taken, order.at[first + turn].get(mode="clip"), len(wanted)), found

    rest, found_rest = _fill(rest_key, population, quotas, len(wanted), slots, max_draws)
    people = jax.tree.map(
        lambda a, b: jnp.concatenate([a[:, None], b.reshape(sets, others)], axis=1).ravel(),
        index,
        rest,
    )
    strata = jnp.repeat(jnp.arange(sets, dtype=jnp.int32), cases + controls)
    return _finish(people._replace(strata=strata), found_index & found_rest)


def _kinds(people: People, match: Mapping[str, float]) -> Array:
    """A 64-bit hash of each person's outcome and matching values."""
    code = people.y.astype(jnp.uint64)
    for name, width in sorted(match.items()):
        values = people.covariates[name]
        values = jnp.floor(values / width) if width else values
        code = code * jnp.uint64(0x9E3779B97F4A7C15) + 1
        code ^= lax.bitcast_convert_type(jnp.where(values == 0, 0.0, values), jnp.uint64)
        code ^= code >> 31
    return code


def _quota_slots(
    block: People, found: Array, cases: Values, controls: Values, length: Values
) -> tuple[Array, Array]:
    """The rows in the sample of the first `length` people, and the new counts.

    A person who is not needed gets a row past any end.
    """
    index = jnp.arange(len(block.y), dtype=jnp.int32)
    case = (block.y > 0) & (index < length)
    so_far = case.cumsum(dtype=jnp.int32)
    turn = jnp.where(case, found[0] + so_far - 1, found[1] + index - so_far)
    needed = (turn < jnp.where(case, cases, controls)) & (index < length)
    slots = jnp.where(needed, jnp.where(case, turn, cases + turn), jnp.iinfo(jnp.int32).max)
    found += jnp.stack([so_far[-1], length - so_far[-1]]).astype(jnp.int32)
    return slots, jnp.minimum(found, jnp.array([cases, controls], jnp.int32))


def _draw_quotas(
    key: Array,
    population: Population,
    cases: Values,
    controls: Values,
    max_draws: int,
    room: int | None = None,
) -> tuple[People, Array]:
    size, length = room or cases + controls, None
    if room is not None:
        length = jnp.minimum(jnp.clip(cases + controls, *_BLOCKS), max_draws)
        key = window(key, length)

    def slots(block: People, found: Array) -> tuple[Array, Array]:
        return _quota_slots(block, found, cases, controls, len(block.y) if room is None else length)

    quotas = jnp.array([cases, controls], jnp.int32)
    return _fill(key, population, quotas, size, slots, max_draws, length)


def _fill(
    key: Array,
    population: Population,
    quotas: Array,
    size: int,
    slots: Callable[[People, Array], tuple[Array, Array]],
    max_draws: int,
    length: Array | None = None,
) -> tuple[People, Array]:
    """Draw blocks of people, and put each where `slots` says, until the quotas are full.

    If a `length` is given, only so many people of a block count.
    """
    block_size = min(max(size, _BLOCKS[0]), _BLOCKS[1], max_draws)
    counted = jnp.asarray(block_size if length is None else length, float)

    def worth_going_on(state: tuple[Array, Array, People]) -> Array:
        drawn, found = state[0] * counted, state[1]
        # Give up early on a quota that even a very lucky rest of the run could not fill.
        optimistic = (found + 6 * jnp.sqrt(found) + 25) * float(max_draws)
        return (found < quotas).any() & (drawn < max_draws) & (optimistic >= quotas * drawn).all()

    def draw(state: tuple[Array, Array, People]) -> tuple[Array, Array, People]:
        number, found, sample = state
        block = draw_population(jax.random.fold_in(key, number), population, block_size)
        rows, found = slots(block, found)
        return number + 1, found, _place(sample, rows, block)

    empty = blank(jax.eval_shape(lambda: draw_population(key, population, size)))
    _, found, sample = lax.while_loop(worth_going_on, draw, (jnp.int32(0), 0 * quotas, empty))
    return sample, (found == quotas).all()


def _place(sample: People, slots: Array, block: People) -> People:
    """Copy people into their slots: one scatter of row numbers, then a gather for each column."""
    source = jnp.full(len(sample.y), -1).at[slots].set(jnp.arange(len(slots)), mode="drop")
    return jax.tree.map(lambda old, new: jnp.where(source >= 0, new[source], old), sample, block)


def _finish(people: People, complete: Array) -> Sample:
    with suppress(jax.errors.TracerBoolConversionError):
        if not complete:
            raise unfilled()
    blanked = jax.tree.map(lambda a: jnp.where(complete, a, jnp.nan), people._replace(strata=None))
    return Sample(blanked._replace(strata=people.strata), complete)
