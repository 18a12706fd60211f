"""Profile likelihood intervals and tests, which Firth's fit needs where Wald's would mislead."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.newton import Fit, maximise
from jaxsel.models.objective import Objective
from jaxsel.models.problem import Problem
from jaxsel.status import Status

_TOLERANCE = 1e-8
_STEPS = 60


def profile(problem: Problem, fit: Fit, se: Array, z: Array) -> Array:
    """(k, 3) for each coefficient of a Firth fit: its limits at `z`, and its statistic for zero."""
    coef = problem.uncentre(fit.coef)
    index = jnp.arange(len(coef))

    def deviance(column: Array, value: Array) -> tuple[Array, Array]:
        """Twice the fall in penalised likelihood with one coefficient held, and its slope."""
        held = problem
        if problem.model.intercepts:  # the intercept of interest is that of the uncentred columns
            shift = problem.centre * (column == 0)
            held = replace(
                problem, design=problem.design + shift[:, None], centre=problem.centre - shift
            )
        objective = Objective(held, fit.columns, held=(index == column) * value)
        other = maximise(objective, fit.columns & (index != column))
        fall = jnp.where(other.status == Status.OK, 2 * (fit.value - other.value), jnp.nan)
        return jnp.maximum(fall, 0.0), -2 * other.tableau[-1, column]

    def one(task: Array) -> Array:
        column, kind = task // 3, task % 3
        side, testing = jnp.where(kind == 0, -1.0, 1.0), kind == 2

        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            # Newton's method on the root of the deviance, which is nearly linear, kept in a bracket
            distance, near, far, _, count = state
            fall, slope = deviance(column, jnp.where(testing, 0.0, coef[column] + side * distance))
            root = jnp.sqrt(fall)
            near, far = jnp.where(root < z, distance, near), jnp.where(root < z, far, distance)
            newton = distance + (z - root) * 2 * root / (side * slope)
            fallback = jnp.where(jnp.isinf(far), 2 * distance, (near + far) / 2)
            inside = (newton > near) & (newton < jnp.minimum(far, 4 * distance))
            moved = jnp.where(
                jnp.abs(root - z) < _TOLERANCE, distance, jnp.where(inside, newton, fallback)
            )
            return moved, near, far, fall, count + 1

        def unfinished(state: tuple[Array, ...]) -> Array:
            found = jnp.where(testing, state[4] > 0, jnp.abs(jnp.sqrt(state[3]) - z) < _TOLERANCE)
            return fit.columns[column] & ~found & (state[4] < _STEPS)

        start = z * se[column], jnp.zeros(()), jnp.array(jnp.inf), jnp.array(jnp.nan), jnp.int32(0)
        distance, _, _, fall, count = lax.while_loop(unfinished, step, tuple(start))
        limit = jnp.where(count < _STEPS, coef[column] + side * distance, jnp.nan)
        return jnp.where(testing, fall, limit)

    return lax.map(one, jnp.arange(3 * len(coef))).reshape(-1, 3)
