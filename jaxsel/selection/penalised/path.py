"""The solutions along a falling sequence of penalties, each started from those before it."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.families.base import PathEnd
from jaxsel.models.loss import Loss, Slope
from jaxsel.models.sweep import pick
from jaxsel.pytrees import Values, blank, put
from jaxsel.selection.penalised.descent import Descent
from jaxsel.selection.penalised.penalty import Penalty
from jaxsel.selection.penalised.pivoting import Pivoting
from jaxsel.selection.penalised.solver import Solver
from jaxsel.selection.penalised.working_set import WorkingSet, slots_for

_TOLERANCE = 1e-6  # of the gradient, as a share of the null model's; less at smaller penalties
_ROUNDING = 1e-14
_UNBOUNDED = 1e100  # a penalty that leaves only the unpenalised columns
_DEGREE = 3  # of the polynomial that predicts the next solution
_SHORTEST = 5  # penalties, before a path may end


class Grid(NamedTuple):
    """The penalties of a path. The fit to all rows finds `top` and `length`, and folds follow."""

    ratios: Array  # (L,) falling from 1
    lowest: Array  # a penalty that is given ends the path; otherwise 0
    stop_early: Array
    top: Array
    length: Array

    @classmethod
    def of(cls, count: int, span: Array, lowest: Values, stop_early: Values) -> "Grid":
        """`count` penalties, of which the last is `span` times the first."""
        ratios, known = span ** jnp.linspace(0, 1, count), lowest > 0
        ratios = ratios.at[-1].multiply(~known)
        return cls(
            ratios,
            lowest,
            jnp.logical_and(stop_early, ~known),
            jnp.array(_UNBOUNDED),
            jnp.int32(count),
        )

    def at(self, index: Array) -> Array:
        """One penalty."""
        return jnp.maximum(self.top * self.ratios.at[index].get(mode="clip"), self.lowest)


class Path(NamedTuple):
    """Solutions at the first `grid.length` penalties."""

    grid: Grid
    coef: Array  # (L, k)
    explained: Array  # (L,) the share of the null deviance, in the fit to all rows
    reached: Array  # false if the path ended at a penalty that could not be solved


class _Trend(NamedTuple):
    """The polynomial in the penalty through the last few solutions, in Newton's form."""

    differences: tuple[Slope, ...]  # divided ones, of which the first is the last solution
    penalties: tuple[Array, ...]  # the latest first, and 0 where there was none

    def at(self, penalty: Array) -> Slope:
        guess = self.differences[-1]
        for term, node in zip(self.differences[-2::-1], self.penalties[-2::-1], strict=True):
            guess = Slope(*(a + (penalty - node) * b for a, b in zip(term, guess, strict=True)))
        return guess

    def through(self, penalty: Array, point: Slope) -> "_Trend":
        found = [point]
        for old, node in zip(self.differences[:-1], self.penalties, strict=False):
            slope = jnp.where(node > penalty, 1 / (penalty - node), 0.0)
            found.append(Slope(*((a - b) * slope for a, b in zip(found[-1], old, strict=True))))
        return _Trend(tuple(found), (penalty, *self.penalties[:-1]))


class _State(NamedTuple):
    path: Path
    solver: Solver | WorkingSet
    trend: _Trend
    done: Array  # the number of penalties


def follow(
    loss: Loss,
    origin: Array,
    penalty: Penalty,
    grid: Grid,
    leads: Array,
    emptying: Callable[[Array], Array],
    pivots: bool,
) -> Path:
    """The path from the null model `origin`. If it `leads`, it also settles the `grid`.

    `emptying` gives the first penalty from the gradient of the model that it leaves. `pivots`
    promises a lasso penalty on single columns.
    """
    width, rows = loss.design.shape
    solver: Solver | WorkingSet
    if width <= slots_for(rows):
        loss = loss.compressed(origin)
    if not pivots:
        solver = Solver(Descent.start(width, rows), jnp.array(True))
    elif width <= slots_for(rows):
        solver = Solver(Pivoting.start(width), jnp.array(True))
    else:
        solver = WorkingSet.start(loss)
    null, null_deviance = loss.at(origin), loss.deviance(origin)
    pull = jnp.abs(null.gradient).max()
    floor = _ROUNDING * (pull + jnp.abs(origin).max()) + 1e-300

    def step(state: _State) -> _State:
        path, solver, trend, index = state
        grid, opening, now = path.grid, leads & (index == 0), path.grid.at(index)
        share = jnp.where(opening, 0.01, jnp.sqrt(jnp.minimum(now / grid.top, 1.0)))
        tolerance = _TOLERANCE * pull * share + floor
        last, guess = trend.differences[0], trend.at(now)
        solver, point, reached = solver.solved(loss, penalty.times(now), last, guess, tolerance)
        known = path.grid, path.explained
        grid, explained = lax.cond(leads, lambda: settled(*known, point, index), lambda: known)
        grid = grid._replace(length=jnp.where(reached, grid.length, index))
        coef = put(path.coef, index, jnp.where(opening & penalty.applies, 0.0, point.coef))
        path = Path(grid, coef, explained, reached)
        return _State(path, solver, trend.through(grid.at(index), point), index + 1)

    def settled(grid: Grid, explained: Array, point: Slope, index: Array) -> tuple[Grid, Array]:
        grid = grid._replace(top=jnp.where(index == 0, emptying(point.gradient), grid.top))
        explained = put(explained, index, 1 - loss.deviance(point.coef) / null_deviance)
        ends = grid.stop_early & _ends(loss.family.path_end, explained, index, null_deviance)
        ends |= (index > 0) & (grid.at(index) <= grid.lowest) | (grid.top <= floor)
        return grid._replace(length=jnp.where(ends, index + 1, grid.length)), explained

    count = len(grid.ratios)
    empty = Path(grid, jnp.zeros((count, width)), jnp.zeros(count), jnp.array(True))
    # Pivots need no guess to solve a quadratic.
    degree = 0 if pivots and loss.family.quadratic and isinstance(solver, Solver) else _DEGREE
    trend = _Trend((null, *[blank(null)] * degree), (jnp.zeros(()),) * (degree + 1))
    start = _State(empty, solver, trend, jnp.int32(0))
    return lax.while_loop(lambda state: state.done < state.path.grid.length, step, start).path


def _ends(rule: PathEnd, explained: Array, index: Array, null_deviance: Array) -> Array:
    """Whether the fit has stopped gaining, or is nearly perfect."""
    now, then = pick(explained, index), pick(explained, jnp.maximum(index - rule.lag, 0))
    # Where the saturated model is not known, the null deviance may be negative.
    gain = (now - then) * jnp.sign(null_deviance)
    flat = gain < rule.gain * (jnp.abs(now) if rule.relative else 1.0)
    return (index + 1 >= _SHORTEST) & (flat | (now > rule.share))
