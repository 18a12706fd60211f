"""Profile likelihood intervals and tests, which Firth's fit needs where Wald's would mislead."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import erfc, ndtri

from jaxsel.models.newton import Fit, Guess, maximise
from jaxsel.models.objective import Jeffreys, Objective
from jaxsel.models.problem import Problem
from jaxsel.pytrees import choose
from jaxsel.status import Status

_TOLERANCE = 1e-7
_STEPS = 60


class _Search(NamedTuple):
    """The search for one limit. Distances are from the estimate."""

    distance: Array  # the next to try
    near: Array  # the farthest that is known to be within the interval
    far: Array  # the nearest that is not
    fall: Array  # twice the fall in penalised likelihood at the last one tried
    guess: Guess  # the other coefficients at `near`
    steps: Array
    found: Array


def profile(problem: Problem, fit: Fit, shown: Array, level: Array) -> Array:
    """(3, k) for each `shown` coefficient of a Firth fit: its limits, and its p-value for zero.

    Nothing is computed if `level` is NaN.
    """
    z, covariance, index = (
        ndtri((1 + level) / 2),
        fit.inverse_information,
        jnp.arange(len(fit.coef)),
    )
    contrasts = problem.reported(jnp.diag(shown.astype(float)))
    penalty = Jeffreys.of(problem, fit.columns)

    def one(task: Array) -> Array:
        column, kind = task % len(index), task // len(index)
        contrast, side, testing = contrasts[column], jnp.where(kind == 0, -1.0, 1.0), kind == 2
        estimate, variance = contrast @ fit.coef, contrast @ covariance @ contrast

        # One column gives way to the direction in which the contrast is cheapest to move, and the
        # others are freed of that direction. Holding it leaves them well conditioned.
        direction = covariance @ contrast / variance
        held = index == jnp.argmax(jnp.abs(direction) * jnp.sqrt(fit.magnitude))
        along = direction @ problem.design
        design = jnp.where(held[:, None], along, problem.design - contrast[:, None] * along)
        moved, free = replace(problem, design=design), fit.columns & ~held
        start = fit.coef - direction * (fit.coef @ held) / (direction @ held)

        def step(state: _Search) -> _Search:
            # Newton's method on the root of the deviance, which is nearly linear, kept in a bracket
            value = jnp.where(testing, 0.0, estimate + side * state.distance)
            other = maximise(Objective(moved, penalty, held=held * value), free, state.guess)
            fall = jnp.maximum(2 * (fit.value - other.value), 0.0)
            fall = jnp.where(other.status == Status.OK, fall, jnp.nan)
            root, slope = jnp.sqrt(fall), -side * (other.tableau[-1, :-1] @ held)
            within = root < z
            near, far = choose(within, (state.distance, state.far), (state.near, state.distance))
            newton = state.distance + (z - root) * root / slope
            halved = jnp.where(jnp.isinf(far), 2 * state.distance, (near + far) / 2)
            safe = (newton > near) & (newton < jnp.minimum(far, 2 * state.distance))
            closed = (far - near < _TOLERANCE * near) & ~jnp.isnan(fall)
            found = (jnp.abs(root - z) < _TOLERANCE) | closed | testing
            distance = jnp.where(safe, newton, jnp.where(found, state.distance, halved))
            guess = choose(within, other.guess(), state.guess)
            return _Search(distance, near, far, fall, guess, state.steps + 1, found)

        wanted = shown[column] & (fit.status == Status.OK) & ~jnp.isnan(level)
        guess = Guess(start * free, jnp.zeros_like(covariance), jnp.array(True))
        bounds = jnp.zeros(()), jnp.array(jnp.inf), jnp.array(jnp.nan)
        first = _Search(z * jnp.sqrt(variance), *bounds, guess, jnp.int32(0), jnp.array(False))
        end = lax.while_loop(lambda s: wanted & ~s.found & (s.steps < _STEPS), step, first)
        limit = jnp.where(end.found, estimate + side * end.distance, jnp.nan)
        return jnp.where(testing, erfc(jnp.sqrt(end.fall / 2)), limit)

    return lax.map(one, jnp.arange(3 * len(index))).reshape(3, -1)
