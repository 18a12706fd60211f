"""Forward selection by least squares to its very end, and the step that validates best.

It works on the rows, by Gram and Schmidt's process, so a step costs as much as the data are large.
A tableau of a thousand columns would be ten times as large as a hundred rows of them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models import Estimates, Inference, Problem, Terms
from jaxsel.models.data import frequencies, with_offset
from jaxsel.models.neighbours import columns_of, included_in
from jaxsel.models.problem import ROUNDING
from jaxsel.models.sweep import ALIASED, pick
from jaxsel.pytrees import Values, put, record
from jaxsel.selection.base import Selection
from jaxsel.selection.driver import Stop
from jaxsel.selection.prediction import Candidates, validation_errors
from jaxsel.status import Status


class _Steps(NamedTuple):
    """S orthonormal combinations of the k columns, each of which brings in one more."""

    basis: Array  # (S, n)
    mixing: Array  # (S, k)
    residual: Array  # (n,)
    left: Array  # (k,) each column's sum of squares outside the basis
    pull: Array  # (k,) and its product with the residual
    entry: Array  # (k,) the step at which each entered, or S
    taken: Array


@record
class ForwardPath:
    """Enter the column that most lowers the residual sum of squares, until none is left."""

    offered: Values  # (T,)
    hierarchy: Values

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        terms = jax.tree.map(jnp.asarray, terms)
        root, forced = jnp.sqrt(frequencies(problem.data)), columns_of(problem, terms, terms.forced)
        y = (problem.data.y - with_offset(jnp.zeros_like(root), problem.data.offset)) * root
        steps = joined(lambda: self._steps(problem, terms, problem.columns * root, y))
        parts, count = steps.basis @ y, len(steps.basis)
        coef = jnp.tri(count + 1, count, -1) * parts @ steps.mixing
        candidates = Candidates(coef[None], jnp.ones((1, 1)), steps.taken + 1)
        sizes, fewest = jnp.arange(count + 1), (forced & (steps.entry < count)).sum()
        errors = validation_errors(problem, candidates)[0]
        size = jnp.where((sizes >= fewest) & (sizes <= steps.taken), errors, jnp.inf).argmin()

        used, inside = sizes[:-1] < size, steps.entry < size
        rss = ((y - (parts * used) @ steps.basis) ** 2).sum()
        scale = problem.model.family.dispersion.scale(-rss / 2, size, problem.data)
        se = jnp.sqrt(scale.variance * (problem.reported(steps.mixing.T) ** 2 @ used))
        aliased = forced & ~inside
        status = jnp.where(
            aliased.any() & (problem.status == Status.OK), Status.ALIASED, problem.status
        )
        reported = jnp.where(aliased, jnp.nan, problem.reported(pick(coef, size)))
        usable = problem.model.usable(status)
        result = Estimates.without_errors(problem, reported, status)._replace(
            se=jnp.where(usable & inside & ~scale.exact, se, jnp.nan),
            log_likelihood=jnp.where(usable & ~scale.exact, scale.log_likelihood, jnp.nan),
            inference=jnp.int32(Inference.WALD),
            df=jnp.asarray(scale.df, float),
        )
        stop = jnp.where(usable, Stop.FINISHED, Stop.FAILED).astype(jnp.int32)
        return Selection(included_in(problem, terms, inside) & usable, result, {"stop": stop})

    def _steps(self, problem: Problem, terms: Terms, columns: Array, y: Array) -> _Steps:
        (width, rows), squares = columns.shape, (columns**2).sum(axis=1)
        count, index = min(width, rows), jnp.arange(width)
        least = ALIASED * (squares + ROUNDING * problem.size * problem.centre**2)
        forced = columns_of(problem, terms, terms.forced)
        needs = terms.parts & self.offered & self.hierarchy
        any_needs = needs.any()

        def gains(state: _Steps) -> Array:
            inside = state.entry < count
            ready = lax.cond(
                any_needs,
                lambda: ~(needs & ~included_in(problem, terms, inside)).any(axis=1),
                lambda: jnp.ones(len(needs), bool),
            )
            may = (forced | columns_of(problem, terms, ready & self.offered)) & ~inside
            gain = jnp.where(forced, jnp.inf, state.pull**2 / state.left)
            return jnp.where(may & (state.left > least), gain, -1.0)

        def step(pair: tuple[_Steps, Array]) -> tuple[_Steps, Array]:
            state, at = pair[0], pair[1].argmax()
            new, known = pick(columns, at), jnp.zeros(count)
            for _ in range(2):  # once more, for the digits that the first pass loses
                along = state.basis @ new
                new, known = new - along @ state.basis, known + along
            length = jnp.linalg.norm(new)
            new, mixing = new / length, ((index == at) - known @ state.mixing) / length
            shares, part = columns @ new, new @ state.residual
            state = _Steps(
                put(state.basis, state.taken, new),
                put(state.mixing, state.taken, mixing),
                state.residual - part * new,
                state.left - shares**2,
                state.pull - part * shares,
                put(state.entry, at, state.taken),
                state.taken + 1,
            )
            return state, gains(state)

        basis, mixing = jnp.zeros((count, rows)), jnp.zeros((count, width))
        start = _Steps(basis, mixing, y, squares, columns @ y, jnp.full(width, count), jnp.int32(0))
        return lax.while_loop(
            lambda pair: (pair[0].taken < count) & (pair[1] >= 0).any(), step, (start, gains(start))
        )[0]
