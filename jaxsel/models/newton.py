"""Maximum likelihood over a mask of columns.

The information matrix costs k times as much as the score, so the fit alternates a Newton step
with a run of quasi-Newton (BFGS) steps that need only the score. Every step is halved until the
objective rises. Convergence is always judged, and the covariance always read, from an exact
float64 information matrix at the last point.

Separation is proved, not guessed from large coefficients. If a Newton step changes no row's
predictor by 1 or more, a finite logistic estimate exists. Under separation the steps therefore
keep that length while the gain in likelihood vanishes, and that is what is tested. Firth's penalty
has a finite maximum, so a fit under it is never called separated.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.objective import Jeffreys, Objective, Point
from jaxsel.models.pooling import Spread
from jaxsel.models.problem import Problem
from jaxsel.models.sandwich import fit_covariance
from jaxsel.models.sweep import ALIASED, border, inverse, pick, sweep
from jaxsel.models.trouble import Trouble
from jaxsel.pytrees import choose
from jaxsel.status import Status

_CONVERGED = 1e-14  # U' inv(I) U: the squared distance from the maximum, in standard errors
_FLAT = 1e-8  # the same, below which a step that still moves a predictor shows separation
_DRIFT = 0.5  # "still moves"
_COLLAPSED = 1e-12  # a pivot's share of its column, below which its information has vanished
_STRIDE = 8.0  # a step may double a row's predictor and add this, so that no weight underflows
_NOISE = 1e-12  # relative rounding error allowed when comparing log-likelihoods
_NEWTON_STEPS = 25
_EXACT = 4.0  # a predictor from which a row adds little information
_DETOUR, _DETOURS = 3.0, 12  # its length in standard errors; the most columns that get one
_QUASI_NEWTON_STEPS = 16
_SHORTEST = 1e-12  # the fraction of a step at which halving gives up


class Fit(NamedTuple):
    """A fitted model, in terms of the centred columns."""

    columns: Array  # (k,) mask: those asked for, less the aliased ones
    tableau: Array  # (k + 1, k + 1), swept; its border holds coefficients and candidates' scores
    magnitude: Array  # (k,) the scale on which a column's information counts as zero
    value: Array  # the maximum: the log-likelihood with any penalty, or -RSS / 2
    status: Array
    step: Array  # (k,) the last Newton step, which under separation points to infinity
    spread: Spread | None = None  # over imputations, of which the other fields are then the means

    @property
    def coef(self) -> Array:
        """(k,), zero outside the model."""
        return jnp.where(self.columns, self.tableau[-1, :-1], 0.0)

    @property
    def inverse_information(self) -> Array:
        """(k, k), zero outside the model."""
        return inverse(self.tableau, self.columns)

    def guess(self) -> "Guess":
        """These estimates as a starting point."""
        return Guess(self.coef, self.inverse_information, self.status == Status.OK)


class Guess(NamedTuple):
    """A starting point from a neighbouring model. A fit that fails from it is redone from zero."""

    coef: Array
    inverse_information: Array
    trusted: Array


class _Newton(NamedTuple):
    point: Point
    inverse_information: Array
    warm: Array
    steps: Array
    done: Array
    fit: Fit


class _Climb(NamedTuple):
    point: Point
    inverse_information: Array
    length: Array
    steps: Array
    done: Array


def unfitted(problem: Problem, columns: Array) -> Fit:
    """A fit of all zeros with the problem's own status, for loops to start from."""
    zeros = jnp.zeros(len(columns))
    tableau = jnp.zeros((len(columns) + 1,) * 2)
    spread = None if problem.imputed is None else Spread(*[tableau[1:, 1:]] * 2)
    return Fit(columns, tableau, zeros, jnp.zeros(()), problem.status, zeros, spread)


def fit_columns(
    problem: Problem, columns: Array, guess: Guess | None = None, penalised: Array | None = None
) -> Fit:
    """Fit the model with the (k,) mask `columns`.

    Under Firth's penalty, `penalised` names the columns of the penalty if they are not `columns`.
    """
    if problem.imputed is not None:
        return _pooled(problem, columns, guess)
    firth = None
    if problem.model.firth:
        firth = Jeffreys.of(problem, columns if penalised is None else penalised)
    return maximise(Objective(problem, firth), columns, guess)


def _pooled(problem: Problem, columns: Array, guess: Guess | None) -> Fit:
    """Fit each imputation. A column that is aliased in one of them is left out of all."""

    def one(problem: Problem, columns: Array) -> tuple[Fit, Array, Array]:
        fit = fit_columns(problem, columns, guess)
        return fit, fit.coef, fit_covariance(problem, fit)

    def attempt(state: tuple[Array, Fit]) -> tuple[Array, Fit]:
        asked = state[1].columns
        fits, coefs, covariances = lax.map(lambda own: one(own, asked), problem.imputed)
        tableau, magnitude, value = (
            values.mean(axis=0) for values in (fits.tableau, fits.magnitude, fits.value)
        )
        (status, step), common = Trouble.worst(fits.status, fits.step), fits.columns.all(axis=0)
        fit = Fit(common, tableau, magnitude, value, status, step, Spread.of(coefs, covariances))
        return (fits.columns != common).any(), fit

    start = jnp.array(True), unfitted(problem, columns)
    return lax.while_loop(lambda state: state[0], attempt, start)[1]


def maximise(objective: Objective, columns: Array, guess: Guess | None = None) -> Fit:
    """Maximise `objective` over the coefficients of `columns`."""
    problem = objective.problem
    quadratic = problem.model.family.quadratic
    width, rows = problem.design.shape
    zeros, no_matrix = jnp.zeros(width), jnp.zeros((width, width))
    none = unfitted(problem, columns)

    def begin(coef: Array, matrix: Array, warm: Array) -> _Newton:
        # With no score and no value yet, the first step of the climb just evaluates `coef`.
        point = Point(coef, jnp.full(rows, jnp.inf), jnp.array(-jnp.inf), zeros)
        return _Newton(point, matrix, warm, jnp.int32(0), problem.status != Status.OK, none)

    cold = begin(problem.null_coef() * columns, no_matrix, jnp.array(False))

    def iterate(state: _Newton) -> _Newton:
        point = _climb(objective, state.point, state.inverse_information)
        matrix, magnitude = objective.information(point.predictor)
        # Aliasing is a property of the design, so it is judged at the null model. A pivot that
        # vanishes later has lost its weights.
        at_null = (state.steps == 0) & ~state.warm
        least = jnp.where(at_null & (objective.held is None), ALIASED * magnitude, -jnp.inf)
        floor = _COLLAPSED * magnitude
        tableau, pivots = sweep(border(matrix, point.score), state.fit.columns, least, floor)
        kept = state.fit.columns & ~(pivots <= least)  # a NaN is not aliasing
        step, gain = jnp.where(kept, tableau[-1, :-1], 0.0), -tableau[-1, -1]
        last = state.steps + 1 >= _NEWTON_STEPS
        converged, separated = ~at_null if quadratic else gain < _CONVERGED, jnp.array(False)
        if not quadratic and objective.firth is None:
            drift = lax.cond(
                (gain < _FLAT) | last, lambda: jnp.abs(step @ problem.design).max(), lambda: 0.0
            )
            separated = (kept & (pivots <= floor)).any() | (drift > _DRIFT)
        finite = jnp.isfinite(gain + point.value + pivots.sum())
        status = jnp.where(converged, Status.OK, Status.NOT_CONVERGED)
        status = jnp.where(separated, Status.SEPARATION, status)
        broken = jnp.where(at_null, Status.NOT_FINITE, Status.NOT_CONVERGED)
        status = jnp.where(finite, status, broken).astype(jnp.int32)
        done = converged | separated | last | ~finite
        tableau += border(no_matrix, point.coef)
        fit = Fit(kept, tableau, magnitude, point.value + gain / 2, status, step)
        state = _Newton(point, fit.inverse_information, state.warm, state.steps + 1, done, fit)
        if guess is None or objective.firth is not None:
            return state
        return choose(state.warm & done & (status != Status.OK), cold, state)

    def run(start: _Newton) -> Fit:
        return lax.while_loop(lambda state: ~state.done, iterate, start).fit

    start = cold if guess is None else choose(guess.trusted, begin(*guess), cold)
    if objective.firth is None:
        return run(start)
    return _highest_peak(objective, run, start, cold)


def _highest_peak(
    objective: Objective, run: Callable[[_Newton], Fit], start: _Newton, cold: _Newton
) -> Fit:
    """Where most rows are fitted almost exactly, the few others give Firth's penalty several peaks.

    Such a fit is repeated from the null model, then from each side of each coefficient.
    """
    design, held = objective.problem.design, 0.0 if objective.held is None else objective.held

    def attempt(state: tuple[Array, Fit]) -> tuple[Array, Fit]:
        number, best = state
        column, side = divmod(jnp.maximum(number - 2, 0), 2)
        column = (best.columns.cumsum() > column).argmax()
        direction = pick(best.inverse_information, column)
        move = _DETOUR * (1 - 2 * side) * direction / jnp.sqrt(pick(direction, column))
        nearby = cold._replace(
            point=cold.point._replace(coef=best.coef + move), warm=jnp.array(True)
        )
        found = run(choose(number == 0, start, choose(number == 1, cold, nearby)))
        higher = found.value > best.value + _NOISE * (1 + jnp.abs(best.value))
        better = (found.status == Status.OK) & (higher | (best.status != Status.OK))
        return number + 1, choose(better | (number == 0), found, best)

    def unfinished(state: tuple[Array, Fit]) -> Array:
        number, best = state
        exact = jnp.abs((best.coef + held) @ design) > _EXACT
        rugged = exact.sum() > objective.problem.size / 3
        retries = jnp.where(rugged, 1 + 2 * jnp.minimum(best.columns.sum(), _DETOURS), 0)
        return number <= jnp.where(best.status == Status.OK, retries, 1)

    return lax.while_loop(unfinished, attempt, (jnp.int32(0), cold.fit))[1]


def _climb(objective: Objective, point: Point, inverse_information: Array) -> Point:
    """Take BFGS steps from `point`, the first of them with the matrix given."""

    def step(state: _Climb) -> _Climb:
        old, matrix = state.point, state.inverse_information
        move = state.length * (matrix @ old.score)
        new = objective.at(old.coef + move)
        if objective.problem.model.family.quadratic:
            return state._replace(point=new, done=jnp.array(True))
        leaps = (jnp.abs(new.predictor) > 2 * jnp.abs(old.predictor) + _STRIDE).any()
        rises = new.value >= old.value - _NOISE * (1 + jnp.abs(old.value))
        accept = rises & ~leaps & jnp.isfinite(new.value)
        matrix = jnp.where(accept, _bfgs(matrix, move, old.score - new.score), matrix)
        point = choose(accept, new, old)
        length = jnp.where(accept, 1.0, state.length / 2)
        steps = state.steps + accept
        near = point.score @ matrix @ point.score < _CONVERGED / 4
        done = near | (steps >= _QUASI_NEWTON_STEPS) | (length < _SHORTEST)
        return _Climb(point, matrix, length, steps, done)

    start = _Climb(point, inverse_information, jnp.ones(()), jnp.int32(0), jnp.array(False))
    return lax.while_loop(lambda state: ~state.done, step, start).point


def _bfgs(matrix: Array, move: Array, fall: Array) -> Array:
    """Rescale and update an inverse information, after the score fell by `fall` over `move`."""
    image = (matrix * fall).sum(axis=1)
    found, expected = (move * fall).sum(), (image * fall).sum()
    half = move / found - image / expected
    updated = matrix * (found / expected) + half[:, None] * move + move[:, None] * half
    return jnp.where((found > 0) & (expected > 0), updated, matrix)
