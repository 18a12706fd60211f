"""The minimum of a quadratic plus any penalty, by accelerated proximal gradient steps.

It serves where pivots cannot: a group's penalty is not linear, and a ridge changes the tableau at
every penalty. The momentum restarts when it points uphill.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.loss import Loss, Slope
from jaxsel.pytrees import choose
from jaxsel.selection.penalised.penalty import Penalty

_STEPS = 5000
_MARGIN = 1.2  # by which the bound on the curvature exceeds the most that was met
_FLATTEST = 1e-12
_ENOUGH = 0.01  # the share of the error that is left, where the quadratic is only approximate


class _State(NamedTuple):
    point: Slope
    ahead: Slope
    bound: Array
    run: Array  # the steps since the last restart
    error: Array
    steps: Array


class Descent(NamedTuple):
    """A loss's second derivatives, a bound on them, and the last solution."""

    second: Array  # (k, k), or for wide data the (n,) predictor at which they are taken
    bound: Array
    coef: Array

    @classmethod
    def start(cls, width: int, rows: int) -> "Descent":
        """It has to be `renewed` before its first use."""
        second = jnp.zeros((width, width) if width <= 2 * rows else rows)
        return cls(second, jnp.array(_FLATTEST), jnp.zeros(width))

    def renewed(self, loss: Loss, coef: Array) -> "Descent":
        """With the second derivatives at `coef`."""
        second = loss.hessian(coef) if self.second.ndim == 2 else coef @ loss.design
        return self._replace(second=second, bound=self.bound / 2)

    def solved(self, loss: Loss, base: Slope, penalty: Penalty, tolerance: Array) -> "Descent":
        """At the minimum for the quadratic through `base`."""
        product = self._product(loss)
        if not loss.family.quadratic:
            tolerance = jnp.clip(_ENOUGH * penalty.violation(base), tolerance, 1e3 * tolerance)

        def step(state: _State) -> _State:
            old, ahead = state.point, state.ahead
            coef = penalty.shrunk(ahead.coef - ahead.gradient / state.bound, 1 / state.bound)
            move = coef - ahead.coef
            change = product(move)
            new, met = Slope(coef, ahead.gradient + change), (move @ change) / (move @ move)
            run = jnp.where(move @ (coef - old.coef) < 0, 0.0, state.run + 1)
            ahead = Slope(*(a + run / (run + 3) * (a - b) for a, b in zip(new, old, strict=True)))
            taken = _State(new, ahead, state.bound, run, penalty.violation(new), state.steps)
            state = choose(met > state.bound, state._replace(bound=_MARGIN * met), taken)
            return state._replace(steps=state.steps + 1)

        def unfinished(state: _State) -> Array:
            finite = (state.steps < 10) | (state.error < jnp.inf)
            return (state.error > tolerance / 2) & (state.steps < _STEPS) & finite

        start = _State(base, base, self.bound, jnp.zeros(()), jnp.array(jnp.inf), jnp.int32(0))
        found = lax.while_loop(unfinished, step, start)
        return self._replace(bound=found.bound, coef=found.point.coef)

    def _product(self, loss: Loss) -> Callable[[Array], Array]:
        if self.second.ndim == 2:
            return lambda move: self.second @ move
        curvature = loss.curvature(self.second)
        return lambda move: loss.design @ curvature(move @ loss.design)
