"""The models one term away from a fit: read from its tableau, or refitted."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.newton import Fit, Guess, fit_columns
from jaxsel.models.problem import Problem
from jaxsel.models.sweep import ALIASED, border, pick, pivot, sweep
from jaxsel.models.terms import Terms
from jaxsel.models.wald import wald_tests
from jaxsel.passes import unless_known
from jaxsel.pytrees import Values, blank, put
from jaxsel.status import Status

_SHORT_STEP = 0.5
_SLACK = 1e-4  # for rounding, and for a fit's distance from its maximum


class Approximation(NamedTuple):
    """What adding or removing each term would do if the log-likelihood were quadratic."""

    statistic: Array  # (T,) Wald for a term in the model, score for one outside; unit dispersion
    df: Array  # (T,) the term's estimable columns
    change: Array  # (T, k) of each coefficient


class Refits(NamedTuple):
    """The fits with each term added or removed. Terms that were not asked for hold zeros."""

    statistic: Array  # (T,) in that fit: Wald for an added term, score for a removed one
    likelihood_ratio: Array  # (T,)
    change: Array  # (T, k)
    status: Array  # (T,)
    step: Array  # (T, k) see `Fit.step`
    residual_df: Values  # (T,) see `wald_tests`, in a model that has no other tests


def columns_of(problem: Problem, terms: Terms, included: Array) -> Array:
    """The (k,) mask of design columns for a (T,) mask of terms."""
    return problem.with_intercept(jnp.asarray(included)[terms.of_column], True)


def included_in(problem: Problem, terms: Terms, columns: Array) -> Array:
    """The (T,) mask of the terms that have a column in the (k,) mask."""
    return (columns[terms.columns + problem.model.intercepts] & terms.filled).any(axis=-1)


def approximate(problem: Problem, terms: Terms, fit: Fit) -> Approximation:
    """Test every term from the one information matrix of `fit`."""
    block = jax.vmap(lambda columns, filled: _block(fit, columns, filled))
    return block(terms.columns + problem.model.intercepts, terms.filled)


def _block(fit: Fit, columns: Array, filled: Array) -> Approximation:
    """The quadratic form of one term's block of the tableau."""
    active = fit.columns[columns] & filled
    inside = active.any()
    usable = jnp.where(inside, active, filled)
    matrix = fit.tableau[columns[:, None], columns] * jnp.where(inside, -1.0, 1.0)
    least = jnp.where(inside, 0.0, ALIASED * fit.magnitude[columns])
    tableau, pivots = sweep(border(matrix, fit.tableau[-1, columns]), usable, least)
    usable &= pivots > least
    solution = jnp.where(usable, tableau[-1, :-1], 0.0)
    others = jnp.where(fit.columns, fit.tableau[columns, :-1] * jnp.where(inside, 1, -1), 0.0)
    own = (columns[:, None] == jnp.arange(len(fit.columns))) & ~inside
    change = (solution[:, None] * (others + own)).sum(axis=0)
    return Approximation(-tableau[-1, -1], usable.sum(), change)


def ratio_bounds(problem: Problem, fit: Fit, quadratic: Approximation) -> tuple[Array, Array]:
    """(T,) the least and the most that each term's likelihood-ratio statistic can be.

    Along a change whose `Family.sway` r is at most 1, the log-likelihood and its Fenchel dual are
    both within a factor of 1 + r / 3 + 2 r**2 / 3 of their quadratics (compare Bach, 2010). The
    one-step estimate is a feasible point of each, and so bounds the maximum from both sides.
    """
    family, statistic = problem.model.family, quadratic.statistic
    sway = lax.map(lambda change: family.sway(change @ problem.design), quadratic.change)
    sway = jnp.where((fit.status == Status.OK) & ~jnp.isnan(sway + statistic), sway, jnp.inf)

    def factor(sway: Array) -> Array:
        return 1 + sway / 3 + 2 * sway**2 / 3

    share = jnp.minimum(_SHORT_STEP / sway, 1.0)  # of the step, for the lower bound
    least = statistic * share * (2 - share * factor(jnp.minimum(sway, _SHORT_STEP)))
    most = jnp.where(sway <= 1, statistic * factor(sway), jnp.inf)
    return jnp.nan_to_num(least) * (1 - _SLACK) - _SLACK, most * (1 + _SLACK) + _SLACK


def toggle(problem: Problem, terms: Terms, fit: Fit, term: Array) -> tuple[Array, Guess]:
    """The columns of the model with `term` added or removed, and the one-step estimate of it."""
    moved = toggled(problem, terms, fit, term)
    return moved.columns, moved.guess()


def toggled(problem: Problem, terms: Terms, fit: Fit, term: Array) -> Fit:
    """`fit`, with the columns of `term` swept into or out of its tableau."""
    columns, filled = pick(terms.columns, term) + problem.model.intercepts, pick(terms.filled, term)
    inside = (fit.columns[columns] & filled).any()

    def step(slot: Values, moved: Fit) -> Fit:
        at = pick(columns, slot)
        row = pick(moved.tableau, at)
        estimable = pick(row, at) > ALIASED * pick(fit.magnitude, at)
        go = pick(filled, slot) & jnp.where(inside, pick(fit.columns, at), estimable)
        tableau = pivot(moved.tableau, row, at, pick(row, at), jnp.where(inside, -1.0, 1.0), go)
        flipped = go & (jnp.arange(len(fit.columns)) == at)
        return moved._replace(tableau=tableau, columns=moved.columns ^ flipped)

    return step(0, fit) if len(columns) == 1 else lax.fori_loop(0, len(columns), step, fit)


def refit(problem: Problem, terms: Terms, fit: Fit, wanted: Array, adding: bool) -> Refits:
    """Fit the neighbour of each `wanted` term. Unless `adding`, all of them are in the model.

    Under Firth's penalty, both models of a comparison carry the penalty of the larger one.
    """

    def one(term: Array) -> Refits:
        columns, guess = toggle(problem, terms, fit, term)
        larger = columns | fit.columns
        other = fit_columns(problem, columns, guess, penalised=larger)
        base = fit
        if adding and problem.model.firth:
            smaller = partial(fit_columns, problem, fit.columns, fit.guess(), penalised=larger)
            base = unless_known((larger != fit.columns).any(), smaller, fit)
        block = pick(terms.columns, term) + problem.model.intercepts
        statistic = _block(other, block, pick(terms.filled, term) & larger[block]).statistic
        residual_df = None
        if problem.model.wald_only:
            found = wald_tests(problem, other, block[None], pick(terms.filled, term)[None])
            statistic, residual_df = found[0][0], found[1][0]
        ratio = 2 * jnp.where((larger == columns).all(), 1, -1) * (other.value - base.value)
        status = jnp.where(base.status == Status.NOT_CONVERGED, base.status, other.status)
        return Refits(statistic, ratio, other.coef - fit.coef, status, other.step, residual_df)

    def step(state: tuple[Array, Refits]) -> tuple[Array, Refits]:
        waiting, results = state
        term = waiting.argmax()
        return waiting & (jnp.arange(len(waiting)) != term), put(results, term, one(term))

    df = fit.value if problem.model.wald_only else None
    start = blank(Refits(fit.value, fit.value, fit.step, fit.status, fit.step, df), len(wanted))
    return lax.while_loop(lambda state: state[0].any(), step, (wanted, start))[1]
