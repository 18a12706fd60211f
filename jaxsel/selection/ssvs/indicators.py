"""Updates of one chain's indicators under the surrogate, with the coefficients integrated out.

A scan offers a move for each term in turn. Most are refused, and a refusal changes nothing, so the
scan jumps from one accepted move to the next. Its cost goes with the number of flips.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import for_one_core
from jaxsel.models.sweep import border, pick, pivot, sweep
from jaxsel.pytrees import Values
from jaxsel.selection.ssvs.posterior import Posterior
from jaxsel.selection.ssvs.prior import flips
from jaxsel.selection.ssvs.surrogate import Surrogate

# A move is up to this many times as likely as under Gibbs sampling, which makes an indicator's mean
# more precise than that of independent draws. At 2, terms with even odds would flip in lockstep.
_EAGERNESS = 1.6


class Indicators(NamedTuple):
    """A chain's indicators, and the increments' tableau swept on the terms that are in."""

    gamma: Array  # (T,)
    tableau: Array  # (k, k)
    border: Array  # (k,)


class Moves(NamedTuple):
    """What a scan offers all chains: to flip each free term, with its partner if `paired`."""

    paired: Array  # (T,)
    partners: Array  # (T,)
    backwards: Array  # a scan is reversible if this is as often true as not


def swept_columns(posterior: Posterior, gamma: Array) -> Array:
    """(k,) the columns whose increments are not zero."""
    return posterior.by_column(gamma & posterior.indicators.free)


def border_of(tableau: Array, swept: Array, linear: Array) -> Array:
    """The border (k,) that sweeping would have made of the linear term `linear`."""
    return jnp.where(swept, 0.0, linear) - tableau @ jnp.where(swept, linear, 0.0)


def bars(uniforms: Array) -> Array:
    """The squared odds above which moves are made: at odds r, with the probability
    ``min(1, r, _EAGERNESS * r / (1 + r))``."""
    return jnp.maximum(uniforms, uniforms / (_EAGERNESS - uniforms)) ** 2


def scan(
    posterior: Posterior, surrogate: Surrogate, moves: Moves, state: Indicators, bar: Array
) -> Indicators:
    """Go once through `moves`, making each whose squared odds are above its `bar` (T,).

    A move with a negative bar is made whatever its odds.
    """
    count, width = posterior.terms.columns.shape

    def term_of(turn: Array) -> Array:
        return jnp.where(moves.backwards, count - 1 - turn, turn)

    def step(carry: tuple[Indicators, Array]) -> tuple[Indicators, Array]:
        now, last = carry

        def made(turn: Array) -> Array:
            term = term_of(turn)
            height = pick(bar, term)
            good = _beats(posterior, surrogate, moves, now, term, height) | (height < 0)
            return good & pick(posterior.indicators.free, term)

        turn = _first(made, last + 1, count)
        term, go = term_of(turn), turn < count
        paired = pick(moves.paired, term)

        def flip(slot: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            tableau, vector, row = carry
            at, filled = _column(posterior, moves, term, slot)
            divisor, here = pick(row, at), jnp.arange(len(vector)) == at
            sign, ratio = jnp.sign(divisor), pick(vector, at) / divisor
            moved = jnp.where(here, sign * ratio, vector - row * ratio)
            tableau = pivot(tableau, row, at, divisor, sign, go & filled)
            return tableau, jnp.where(go & filled, moved, vector), row_of(tableau, slot + 1)

        def row_of(tableau: Array, slot: Values) -> Array:
            # With its row read in the turn before, a pivot needs no copy of the tableau.
            return pick(tableau, _column(posterior, moves, term, slot)[0])

        # Chains side by side must agree on the length of a loop.
        slots = width * (go * (1 + paired) if for_one_core.value else 1 + moves.paired.any())
        start = now.tableau, now.border, row_of(now.tableau, 0)
        tableau, vector, _ = lax.fori_loop(0, slots, flip, start)
        flipped = flips(count, term, pick(moves.partners, term), paired)
        return Indicators(now.gamma ^ (go & flipped), tableau, vector), turn

    return lax.while_loop(lambda carry: carry[1] < count, step, (state, jnp.int32(-1)))[0]


def _first(holds: Callable[[Array], Array], start: Array, count: int) -> Array:
    """The first number from `start` on that `holds`, or else `count`.

    One core tries them in turn. Other hardware is better at trying all.
    """
    if for_one_core.value:
        return lax.while_loop(lambda j: (j < count) & ~holds(j), lambda j: j + 1, start)
    every = jnp.arange(count, dtype=jnp.int32)
    return jnp.where(jax.vmap(holds)(every) & (every >= start), every, count).min()


def _column(posterior: Posterior, moves: Moves, term: Array, slot: Values) -> tuple[Array, Array]:
    """A design column of a term's move, and whether it is flipped. The partner's come second."""
    terms, width = posterior.terms, posterior.terms.columns.shape[1]
    own = slot < width
    owner = jnp.where(own, term, pick(moves.partners, term))
    column, filled = (pick(pick(a, owner), slot % width) for a in (terms.columns, terms.filled))
    return column + posterior.problem.model.intercepts, filled & (own | pick(moves.paired, term))


def _beats(
    posterior: Posterior,
    surrogate: Surrogate,
    moves: Moves,
    now: Indicators,
    term: Array,
    bar: Array,
) -> Array:
    """Whether the square of the odds of a term's move is above `bar`."""
    width = posterior.terms.columns.shape[1]
    partner, paired = pick(moves.partners, term), pick(moves.paired, term)
    column = partial(_column, posterior, moves, term)
    # The pivot of a column that leaves is negative, which turns the same formula round.
    signs = [jnp.where(pick(now.gamma, j), -1.0, 1.0) for j in (term, partner)]

    def block(size: int) -> tuple[Array, Array]:
        columns, filled = jax.vmap(column)(jnp.arange(size))
        matrix = now.tableau[columns[:, None], columns]
        tableau, pivots = sweep(border(matrix, now.border[columns]), filled, -jnp.inf)
        pivots *= jnp.where(jnp.arange(size) < width, signs[0], signs[1])
        return -tableau[-1, -1], jnp.where(filled, pivots, 1.0).prod()

    def entry(row: Array, at: Array) -> Array:
        return lax.dynamic_slice(now.tableau, (row, at), (1, 1), allow_negative_indices=False)[0, 0]

    if width > 1:
        fit, volume = lax.cond(moves.paired.any(), lambda: block(2 * width), lambda: block(width))
    else:  # the same, written out
        one, two = column(0)[0], column(1)[0]
        first, link, score = entry(one, one), entry(one, two), pick(now.border, one)
        second = entry(two, two) - link**2 / first
        rest = pick(now.border, two) - link / first * score
        fit = score**2 / first + jnp.where(paired, rest**2 / second, 0.0)
        volume = signs[0] * first * jnp.where(paired, signs[1] * second, 1.0)
    fit -= signs[0] * pick(surrogate.slab_distance, term)
    fit -= jnp.where(paired, signs[1] * pick(surrogate.slab_distance, partner), 0.0)
    prior = posterior.indicators.log_odds(now.gamma, term, partner, paired, surrogate.prior_table)
    return (volume > 0) & (jnp.exp(fit + 2 * prior) > bar * volume)
