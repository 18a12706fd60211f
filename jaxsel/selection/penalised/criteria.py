"""Score each candidate on a path, and choose one."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models.data import frequencies
from jaxsel.models.loss import Loss
from jaxsel.models.sweep import pick
from jaxsel.pytrees import Values, blank, choose
from jaxsel.selection.penalised.fitting import Fitted, Specification
from jaxsel.selection.penalised.path import Grid
from jaxsel.selection.prediction import (
    deviances,
    information_criterion,
    prediction_errors,
    scores_rows,
    validation_errors,
)
from jaxsel.status import Status

Criterion = Literal["cv", "aic", "bic", "validation"]


class Scored(NamedTuple):
    """The path in all rows, with a score for each of G blends at each of its first penalties."""

    whole: Fitted
    score: Array  # (G, L) lower is better; NaN for a candidate that does not exist
    se: Array  # (G, L)
    reach: Array  # the number of penalties that have scores


class Choice(NamedTuple):
    """One candidate."""

    coef: Array  # (k,) of the problem's columns
    position: Array  # of the penalty
    gamma: Values
    status: Array


def scored(specification: Specification, grid: Grid, criterion: Criterion | None) -> Scored:
    """By any criterion but cross-validation, or by none."""
    problem = specification.problem
    whole = specification.fitted(problem.data, grid, jnp.array(True))
    candidates = whole.candidates
    score = jnp.zeros((len(candidates.blends), len(grid.ratios)))
    if criterion == "validation":
        score = validation_errors(problem, candidates)
    elif criterion in ("aic", "bic"):
        loss = Loss.of(problem.model.family, problem.columns, problem.data)
        value = loss.family.saturated(loss.outcome) - deviances(loss, candidates) / 2
        score = information_criterion(problem, criterion == "bic", value, whole.df)
    return _known(specification, Scored(whole, score, jnp.zeros_like(score), candidates.length))


def cross_validated(specification: Specification, grid: Grid, held: Array) -> Scored:
    """By the mean deviance of the rows that each fold of `held` (K, n) leaves out."""
    problem = specification.problem
    data, family, columns = problem.data, problem.model.family, problem.columns
    everyone = None if scores_rows(family, data) else Loss.of(family, columns, data)

    @jax.jit
    def fitted(out: Array, grid: Grid, leads: Array) -> tuple[Fitted, Array]:
        training = data._replace(weights=frequencies(data) - out)
        found = specification.fitted(training, grid, leads)
        tried = found.candidates._replace(length=jnp.where(leads, 0, found.candidates.length))
        if everyone is None:
            return found, prediction_errors(family, columns, data._replace(weights=out), tried)
        # What the rows add to the others' deviance: alone, they might form no risk set.
        others = Loss.of(family, columns, training)
        return found, joined(lambda: deviances(everyone, tried) - deviances(others, tried))

    def one(state: tuple[Fitted, Array], turn: tuple[Array, Array]) -> tuple[tuple, tuple]:
        (whole, reach), (leads, out) = state, turn
        found, errors = fitted(out, whole.path.grid, leads)
        length = found.path.grid.length  # a training set with nothing to fit is left out
        reach = jnp.where(length > 0, jnp.minimum(reach, length), reach)
        return (choose(leads, found, whole), reach), (errors, out.sum() * (length > 0))

    # All rows take the first turn, so that the solver is compiled once.
    turns = jnp.arange(len(held) + 1) == 0, jnp.pad(held, ((1, 0), (0, 0)))
    empty = blank(fitted.eval_shape(turns[1][0], grid, turns[0][0])[0])
    empty = empty._replace(path=empty.path._replace(grid=grid))
    (whole, reach), (errors, sizes) = lax.scan(one, (empty, grid.length), turns)
    shares, used = (sizes / sizes.sum())[:, None, None], (sizes > 0)[:, None, None]
    errors = jnp.where(used, errors / sizes[:, None, None], 0.0)
    score = (shares * errors).sum(axis=0)
    se = jnp.sqrt((shares * (errors - score) ** 2).sum(axis=0) / jnp.maximum(used.sum() - 1, 1))
    return _known(specification, Scored(whole, score, se, reach))


def _known(specification: Specification, found: Scored) -> Scored:
    known = jnp.arange(found.score.shape[1]) < found.reach
    if specification.gammas is not None:
        known &= (specification.gammas[:, None] == 1) | (found.whole.refit_status == Status.OK)
    score, se = (jnp.where(known, values, jnp.nan) for values in (found.score, found.se))
    return found._replace(score=score, se=se)


def chosen(found: Scored, gammas: Values, one_se: Values) -> Choice:
    """The best candidate; in a tie, or within its standard error if `one_se`, the most shrunken."""
    whole, grid = found.whole, found.whole.path.grid
    count, last = len(found.score), jnp.maximum(grid.length - 1, 0)
    allowed = (grid.lowest == 0) | (jnp.arange(len(grid.ratios)) == last)
    ranked = jnp.where(allowed & ~jnp.isnan(found.score), found.score, jnp.inf).T.ravel()
    best = ranked.argmin()
    limit = pick(ranked, best) + jnp.where(one_se, pick(found.se.T.ravel(), best), 0.0)
    index, blend = divmod((ranked <= limit).argmax(), count)
    gamma, fits = 1.0 if gammas is None else pick(gammas, blend), whole.candidates.coef[:, index]
    coef = fits[0] if gammas is None else gamma * fits[0] + (1 - gamma) * fits[1]
    # A path that could not be finished is of use only if its best lies before its end.
    cut = (~whole.path.reached | (found.reach < grid.length)) & (best // count + 1 >= found.reach)
    refit = pick(whole.refit_status, last)
    failure = jnp.where(refit == Status.OK, Status.NOT_CONVERGED, refit)
    return Choice(coef, index, gamma, jnp.where(cut | (limit == jnp.inf), failure, Status.OK))
