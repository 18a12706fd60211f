"""The minimum of the loss plus one penalty, by proximal Newton steps.

Second derivatives are kept from penalty to penalty, and renewed only when steps stop gaining
fast. A solution is accepted on the exact gradient, so their age costs no accuracy.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.loss import Loss, Slope
from jaxsel.pytrees import choose, when
from jaxsel.selection.penalised.descent import Descent
from jaxsel.selection.penalised.penalty import Penalty
from jaxsel.selection.penalised.pivoting import Pivoting

_STEPS = 200


class Solver(NamedTuple):
    """What is kept from one penalty to the next."""

    quadratic: Pivoting | Descent
    stale: Array  # whether the second derivatives are due for renewal

    def solved(
        self, loss: Loss, penalty: Penalty, last: Slope, guess: Slope, tolerance: Array
    ) -> tuple["Solver", Slope, Array]:
        """The minimum, and whether it was reached. `last` is exact, and `guess` need not be."""
        # A renewal costs more steps the more columns there are.
        slow = min(0.004 * len(last.coef), 0.3)

        def step(state: _State) -> _State:
            best, solver = state.best, state.solver
            quadratic = when(solver.stale, lambda q: q.renewed(loss, best.coef), solver.quadratic)
            quadratic = quadratic.solved(loss, state.base, penalty, tolerance)
            move = quadratic.coef - best.coef
            new = loss.at(quadratic.coef - (1 - state.length) * move)
            error = penalty.violation(new)
            # The loss is convex, so its slopes bound its change, which is cheaper than its value.
            rise = state.length * (move @ (best.gradient + 3 * new.gradient)) / 4
            rise += penalty.value(new.coef) - penalty.value(best.coef)
            first = state.steps == 0
            gains = (error < jnp.inf) & ((rise <= 0) | (error < state.error))
            lags = error > jnp.maximum(slow * state.error, tolerance)
            stale = ~first & jnp.where(gains, lags, state.length == 1)
            best = choose(gains, new, best)
            return _State(
                Solver(quadratic, stale),
                best,
                best,
                jnp.where(gains, error, state.error),
                jnp.where(gains | first, 1.0, state.length / 2),
                state.steps + 1,
            )

        def unfinished(state: _State) -> Array:
            return (state.steps == 0) | (state.error > tolerance) & (state.steps < _STEPS)

        start = _State(self, last, guess, penalty.violation(last), jnp.ones(()), jnp.int32(0))
        found = lax.while_loop(unfinished, step, start)
        return found.solver, found.best, found.error <= tolerance


class _State(NamedTuple):
    solver: Solver
    best: Slope
    base: Slope  # through which the next quadratic is laid
    error: Array  # of `best`
    length: Array  # the share of the next step that is taken
    steps: Array
