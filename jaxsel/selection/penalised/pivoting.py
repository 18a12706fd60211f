"""The exact minimum of a quadratic plus a lasso penalty, by pivots of a swept tableau.

The tableau is kept swept on the active columns from one problem to the next, so a step along a
path costs one product with it, and one pivot for each column that enters or leaves.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.loss import Loss, Slope
from jaxsel.models.sweep import pick, pivot
from jaxsel.selection.penalised.penalty import Penalty

#: The share by which each column's curvature is raised, so that collinear ones can be pivoted on.
#: It shortens steps, and does not move the point at which they end.
DAMPING = 1e-9
_PIVOTS = 10  # for each column, in one problem


class Pivoting(NamedTuple):
    """A loss's second derivatives, swept on the active columns, and the last solution."""

    tableau: Array  # (m, m)
    signs: Array  # (m,) of the active coefficients, and zero for the others
    coef: Array

    @classmethod
    def start(cls, width: int) -> "Pivoting":
        """With nothing active. It has to be `renewed` before its first use."""
        return cls(jnp.zeros((width, width)), jnp.zeros(width), jnp.zeros(width))

    def renewed(self, loss: Loss, coef: Array) -> "Pivoting":
        """With the second derivatives at `coef`."""
        index = jnp.arange(len(coef))

        def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
            tableau, waiting = state
            at = waiting.argmax()
            return _pivoted(tableau, at, 1.0), waiting & (index != at)

        matrix = loss.hessian(coef)
        matrix *= jnp.where(index[:, None] == index, 1 + DAMPING, 1.0)
        tableau, _ = lax.while_loop(lambda state: state[1].any(), step, (matrix, self.signs != 0))
        return self._replace(tableau=tableau)

    def solved(self, loss: Loss, base: Slope, penalty: Penalty, tolerance: Array) -> "Pivoting":
        """At the minimum for the quadratic through `base`."""
        index, weights = jnp.arange(len(self.coef)), penalty.lasso

        def aim(signs: Array, tableau: Array) -> tuple[Array, Array]:
            """The minimum with these signs, and for each column how much that is amiss."""
            active = signs != 0
            change = tableau @ jnp.where(active, base.gradient + weights * signs, base.coef)
            target = jnp.where(active, base.coef + change, change - base.gradient)
            flips = (target * signs < 0) & (weights > 0)
            return target, jnp.where(active, flips, jnp.abs(target) > weights + tolerance / 4)

        def step(state: tuple) -> tuple:
            (tableau, signs, coef), target, amiss, count = state
            active = signs != 0
            # Go toward the target until a coefficient reaches zero. If none does, one enters.
            reach = jnp.abs(coef) / (jnp.abs(coef) + jnp.abs(target))
            urgency = jnp.where(active, reach, 1 + 1 / (1 + (jnp.abs(target) - weights) / scale))
            at = jnp.where(amiss, urgency, jnp.inf).argmin()
            leaves = pick(active, at)
            coef += jnp.where(leaves, pick(reach, at), 1.0) * (target * active - coef)
            signs = jnp.where(index == at, jnp.where(active, 0.0, jnp.sign(target)), signs)
            tableau = _pivoted(tableau, at, jnp.where(leaves, -1.0, 1.0))
            state = Pivoting(tableau, signs, jnp.where(index == at, 0.0, coef))
            return state, *aim(signs, tableau), count + 1

        def unfinished(state: tuple) -> Array:
            return state[2].any() & (state[3] < _PIVOTS * len(index))

        scale = 1e6 * tolerance
        start = self, *aim(self.signs, self.tableau), jnp.int32(0)
        found, target, _, _ = lax.while_loop(unfinished, step, start)
        return found._replace(coef=jnp.where(found.signs != 0, target, 0.0))

    def replaced(self, slot: Array, products: Array) -> "Pivoting":
        """With another column in an inactive `slot`, given its row of the second derivatives."""
        active, here = self.signs != 0, jnp.arange(len(products)) == slot
        known = jnp.where(active, products, 0.0)
        row = products - known - self.tableau @ known
        row = jnp.where(here, (1 + DAMPING) * products - (known * row).sum(), row)
        tableau = lax.dynamic_update_index_in_dim(self.tableau, row, slot, 0)
        return self._replace(tableau=lax.dynamic_update_index_in_dim(tableau, row, slot, 1))


def _pivoted(tableau: Array, at: Array, sign: Array | float) -> Array:
    # A plain slice would be fused into the update, which could then not be made in place.
    row = tableau.at[jnp.stack([at, at])].get(mode="promise_in_bounds").max(axis=0)
    return pivot(tableau, row, at, pick(row, at), sign, True)
