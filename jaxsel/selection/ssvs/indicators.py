"""Updates of one chain's indicators under the surrogate, with the coefficients integrated out.

A scan offers a list of moves in turn. Most are refused, and a refusal changes nothing, so the
scan finds the odds of all moves at once and jumps to the first that is accepted. Its cost goes
with the number of flips, not with the number of terms.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import for_one_core
from jaxsel.models.sweep import border, pick, pivot, sweep
from jaxsel.selection.ssvs.posterior import Posterior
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
    columns: Array  # (2 q, T) those of the term, then those of its partner
    filled: Array  # (2 q, T) which of them are flipped

    @classmethod
    def of(cls, posterior: Posterior, paired: Array, partners: Array, backwards: Array) -> "Moves":
        """Find the columns of the moves."""
        columns = posterior.terms.columns.T + posterior.problem.model.intercepts
        filled = posterior.terms.filled.T
        columns = jnp.concatenate([columns, _take(columns.T, partners).T])
        filled = jnp.concatenate([filled, paired & _take(filled.T, partners).T])
        return cls(paired, partners, backwards, columns, filled)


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
    own = jnp.arange(count, dtype=jnp.int32)
    turns = jnp.where(moves.backwards, count - 1 - own, own)

    def step(carry: tuple[Indicators, Array]) -> tuple[Indicators, Array]:
        now, last = carry
        good = _beats(posterior, surrogate, moves, now, bar) | (bar < 0)
        turn = jnp.where(good & posterior.indicators.free & (turns > last), turns, count).min()
        move, go = jnp.where(moves.backwards, count - 1 - turn, turn), turn < count

        def of_move(values: Array, slot: Array | int) -> Array:
            return pick(pick(values, slot), move)

        def flip(slot: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            tableau, vector, row = carry
            at, due = of_move(moves.columns, slot), go & of_move(moves.filled, slot)
            divisor, here = pick(row, at), jnp.arange(len(vector)) == at
            sign, ratio = jnp.sign(divisor), pick(vector, at) / divisor
            moved = jnp.where(here, sign * ratio, vector - row * ratio)
            tableau = pivot(tableau, row, at, divisor, sign, due)
            # With its row read in the turn before, a pivot needs no copy of the tableau.
            row = pick(tableau, of_move(moves.columns, slot + 1))
            return tableau, jnp.where(due, moved, vector), row

        # Chains side by side must agree on the length of a loop.
        paired = pick(moves.paired, move)
        slots = width * (go * (1 + paired) if for_one_core.value else 1 + moves.paired.any())
        start = now.tableau, now.border, pick(now.tableau, of_move(moves.columns, 0))
        tableau, vector, _ = lax.fori_loop(0, slots, flip, start)
        flipped = go & ((own == move) | paired & (own == pick(moves.partners, move)))
        return Indicators(now.gamma ^ flipped, tableau, vector), turn

    return lax.while_loop(lambda carry: carry[1] < count, step, (state, jnp.int32(-1)))[0]


def _beats(
    posterior: Posterior, surrogate: Surrogate, moves: Moves, now: Indicators, bar: Array
) -> Array:
    """(T,) whether the square of each move's odds is above `bar`."""
    width = len(moves.columns) // 2
    # The pivot of a column that leaves is negative, which turns the same formula round.
    sign = jnp.where(now.gamma, -1.0, 1.0)
    signs = sign, _take(sign, moves.partners)

    def blocks(size: int) -> tuple[Array, Array]:
        def block(columns: Array, filled: Array, signs: Array) -> tuple[Array, Array]:
            matrix = _take(now.tableau, (columns[:, None], columns))
            tableau, pivots = sweep(border(matrix, _take(now.border, columns)), filled, -jnp.inf)
            return -tableau[-1, -1], jnp.where(filled, pivots * signs, 1.0).prod()

        slots = moves.columns, moves.filled, jnp.repeat(jnp.stack(signs), width, axis=0)
        return jax.vmap(block, 1)(*(values[:size] for values in slots))

    if width > 1:
        fit, volume = lax.cond(moves.paired.any(), lambda: blocks(2 * width), lambda: blocks(width))
    else:  # the same, written out
        one, two = moves.columns
        first, link = _take(now.tableau, (one, one)), _take(now.tableau, (one, two))
        lean, score = link / first, _take(now.border, one)
        second, rest = _take(now.tableau, (two, two)) - lean * link, _take(now.border, two)
        fit = score**2 / first + jnp.where(moves.paired, (rest - lean * score) ** 2 / second, 0.0)
        volume = signs[0] * first * jnp.where(moves.paired, signs[1] * second, 1.0)

    def total(values: Array) -> Array:
        return values + jnp.where(moves.paired, _take(values, moves.partners).T, 0).T

    fit -= total(sign * surrogate.slab_distance)
    prior = posterior.indicators.log_odds(now.gamma, total, surrogate.prior_table)
    return (volume > 0) & (jnp.exp(fit + 2 * prior) > bar * volume)


def _take(values: Array, index: Array | tuple[Array, Array]) -> Array:
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
