"""Gibbs updates of the indicators under the surrogate, with the coefficients integrated out.

A scan offers a list of moves in turn. Most are refused, and a refusal changes nothing, so the
scan finds the odds of all moves at once and jumps to the first that is accepted. Its cost goes
with the number of flips, not with the number of terms.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models.sweep import border, pivot, sweep
from jaxsel.selection.ssvs.posterior import Posterior
from jaxsel.selection.ssvs.surrogate import Surrogate


class Indicators(NamedTuple):
    """The indicators of every chain, and the increments' tableau swept on the terms that are in."""

    gamma: Array  # (chains, T)
    tableau: Array  # (chains, k, k)
    border: Array  # (chains, k)


def swept_columns(posterior: Posterior, gamma: Array) -> Array:
    """(chains, k) the columns whose increments are not zero."""
    return jax.vmap(posterior.by_column)(gamma & posterior.indicators.free)


def border_of(tableau: Array, swept: Array, linear: Array) -> Array:
    """The border (chains, k) that sweeping would have made of the linear term `linear`."""
    return jnp.where(swept, 0.0, linear) - (tableau * (swept * linear)[:, None]).sum(axis=2)


def start(posterior: Posterior, surrogate: Surrogate, gamma: Array) -> Array:
    """The tableaux (chains, k, k) for the indicators `gamma`."""
    chains, free = len(gamma), posterior.indicators.free
    tableau = jnp.tile(surrogate.precision, (chains, 1, 1))
    empty = Indicators(gamma & ~free, tableau, jnp.zeros(tableau.shape[:2]))
    singles = jnp.arange(len(free))[:, None]
    return _walk(posterior, empty, singles, False, lambda now: now.gamma != gamma).tableau


def scan(
    posterior: Posterior,
    surrogate: Surrogate,
    state: Indicators,
    moves: Array,
    offered: Array,
    backwards: Array,
    uniforms: Array,
) -> Indicators:
    """Offer each chain the `offered` (M,) rows of `moves` (M, m); a move flips its m terms.

    The scan is reversible if it runs `backwards` half of the time.
    """
    columns, filled = _columns(posterior, moves)
    precision = surrogate.increment_precision[columns]
    normaliser = precision * surrogate.increment_mean[columns] ** 2
    width = posterior.terms.columns.shape[1]

    variance, bar = 1 / precision, (uniforms / (1 - uniforms)) ** 2

    def beats(now: Indicators, bar: Array) -> Array:
        """Whether the square of each move's odds is above `bar`."""

        def block(columns: Array, filled: Array) -> tuple[Array, Array]:
            matrix = now.tableau[columns[:, None], columns]
            tableau, pivots = sweep(border(matrix, now.border[columns]), filled, -jnp.inf)
            return -tableau[-1, -1], pivots

        # The pivot of a column that leaves is negative, which turns the same formula round.
        if columns.shape[1] == 1:
            pivots = now.tableau[columns, columns]
            fit = (now.border[columns] ** 2 / pivots)[:, 0]
        else:
            fit, pivots = jax.vmap(block)(columns, filled)
        leaves = jnp.repeat(now.gamma[moves], width, axis=1)
        volume = jnp.where(filled, pivots * jnp.where(leaves, -precision, variance), 1).prod(axis=1)
        fit -= jnp.where(filled, jnp.where(leaves, -normaliser, normaliser), 0.0).sum(axis=1)
        prior = posterior.indicators.log_odds(now.gamma, moves, surrogate.prior_table)
        return (volume > 0) & (jnp.exp(fit + 2 * prior) > bar * volume)

    def accepted(now: Indicators) -> Array:
        return offered & jax.vmap(beats)(now, bar)

    return _walk(posterior, state, moves, backwards, accepted)


def _columns(posterior: Posterior, moves: Array) -> tuple[Array, Array]:
    """(M, m * q) the design columns of each move, and which of them are not padding."""
    terms = posterior.terms
    columns = terms.columns[moves].reshape(len(moves), -1) + posterior.problem.model.intercepts
    return columns, terms.filled[moves].reshape(len(moves), -1)


def _walk(
    posterior: Posterior,
    state: Indicators,
    moves: Array,
    backwards: Array | bool,
    accepted: Callable[[Indicators], Array],
) -> Indicators:
    """Go once through `moves`, making each that `accepted` (chains, M) marks on its turn."""
    count = len(moves)
    columns, filled = _columns(posterior, moves)
    turns = jnp.arange(count, dtype=jnp.int32)
    turns = jnp.where(backwards, count - 1 - turns, turns)

    def make(now: Indicators, turn: Array) -> Indicators:
        move, go = turns[jnp.minimum(turn, count - 1)], turn < count

        def flip(slot: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            tableau, vector = carry
            at, now = columns[move, slot], go & filled[move, slot]
            row, here = tableau[at], jnp.arange(len(vector)) == at
            sign, ratio = jnp.sign(row[at]), vector[at] / row[at]
            moved = jnp.where(here, sign * ratio, vector - row * ratio)
            return pivot(tableau, row, at, row[at], sign, now), jnp.where(now, moved, vector)

        flipped = go & (moves[move][:, None] == jnp.arange(len(now.gamma))).any(axis=0)
        pivoted = lax.fori_loop(0, columns.shape[1], flip, (now.tableau, now.border))
        return Indicators(now.gamma ^ flipped, *pivoted)

    def step(carry: tuple[Indicators, Array]) -> tuple[Indicators, Array]:
        turn = jnp.where(carry[1], turns, count).min(axis=1)
        now = jax.vmap(make)(carry[0], turn)
        return now, accepted(now) & (turns > turn[:, None])

    return joined(
        lambda: lax.while_loop(lambda carry: carry[1].any(), step, (state, accepted(state)))[0]
    )
