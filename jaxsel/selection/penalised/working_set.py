"""The lasso with more columns than rows: solve for some columns, and check all the others.

No more columns are active than there are rows, so a few more slots than that hold the active ones
and those that are about to be.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.loss import Loss, Slope
from jaxsel.models.sweep import pick
from jaxsel.pytrees import Values, put
from jaxsel.selection.penalised.penalty import Groups, Penalty
from jaxsel.selection.penalised.pivoting import Pivoting
from jaxsel.selection.penalised.solver import Solver

_SPARE = 12
_NEAR = 0.99  # a column takes a slot when its gradient is expected to reach this share of its limit
_ROUNDS = 50


def slots_for(rows: int) -> int:
    """The most columns that a lasso needs at once."""
    return -(-(rows + _SPARE) // 8) * 8


class WorkingSet(NamedTuple):
    """A `Solver` for the columns in m slots."""

    solver: Solver
    columns: Array  # (m,)
    design: Array  # (m, n)
    outside: Values  # (k,) the columns that have no slot

    @classmethod
    def start(cls, loss: Loss) -> "WorkingSet":
        """With the first columns."""
        width, slots = len(loss.design), slots_for(loss.design.shape[1])
        solver = Solver(Pivoting.start(slots), jnp.array(True))
        return cls(solver, jnp.arange(slots), loss.design[:slots], jnp.arange(width) >= slots)

    def solved(
        self, loss: Loss, penalty: Penalty, last: Slope, guess: Slope, tolerance: Array
    ) -> tuple["WorkingSet", Slope, Array]:
        """As `Solver.solved`."""
        limits = penalty.lasso + tolerance

        def one_round(state: tuple) -> tuple:
            held, last, guess, _, _, count = state
            in_use = (last.coef != 0) | (guess.coef != 0)
            held = held._admitting(loss, jnp.abs(guess.gradient) / limits, in_use)
            own, *points = jax.tree.map(lambda a: a[held.columns], (penalty[:2], last, guess))
            single = Groups(*(a[: len(held.columns)] for a in penalty.groups))
            inner = loss.of_columns(held.design)
            solver, found, reached = held.solver.solved(
                inner, Penalty(own[0], own[1], single), *points, tolerance
            )
            coef = jnp.zeros_like(last.coef).at[held.columns].set(found.coef, unique_indices=True)
            point = Slope(coef, loss.design @ loss.slopes(found.coef @ held.design))
            missed = (held.outside & (jnp.abs(point.gradient) > limits)).any()
            return held._replace(solver=solver), point, point, reached, missed, count + 1

        def unfinished(state: tuple) -> Array:
            *_, reached, missed, count = state
            return reached & missed & (count < _ROUNDS)

        start = self, last, guess, jnp.array(True), jnp.array(True), jnp.int32(0)
        held, point, _, reached, missed, _ = lax.while_loop(unfinished, one_round, start)
        return held, point, reached & ~missed

    def _admitting(self, loss: Loss, claims: Array, in_use: Array) -> "WorkingSet":
        """Give the strongest `claims` (k,) the slots of weaker ones that are not `in_use`."""
        quadratic, stale = self.solver
        assert isinstance(quadratic, Pivoting)
        busy = (quadratic.signs != 0) | in_use[self.columns]
        curvature = loss.curvature(quadratic.coef @ self.design)

        def swap(state: tuple) -> tuple:
            held, waiting, seated = state
            column, slot = waiting.argmax(), seated.argmin()
            row = pick(loss.design, column)
            outside = put(put(held.outside, pick(held.columns, slot), True), column, False)
            design = put(held.design, slot, row)
            solver = Solver(held.solver.quadratic.replaced(slot, design @ curvature(row)), stale)
            held = WorkingSet(solver, put(held.columns, slot, column), design, outside)
            return held, put(waiting, column, 0.0), put(seated, slot, jnp.inf)

        def unfinished(state: tuple) -> Array:
            return (state[1] > jnp.maximum(state[2].min(), _NEAR)).any()

        start = self, claims * self.outside, jnp.where(busy, jnp.inf, claims[self.columns])
        return lax.while_loop(unfinished, swap, start)[0]
