"""The best subset of terms, by branch and bound.

A node of the tree is a fitted model, in which some terms are fixed. Its children each drop one
free term and fix those that matter more, so every subset is met once, and no descendant fits
better than its ancestor. The children that drop the least are tried first, which finds good
models early; those that drop much are then cut off with all their descendants (Gatu and
Kontoghiorghes, 2006).
"""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models import Fit, Problem, Terms, fit_columns
from jaxsel.models.estimates import estimates
from jaxsel.models.neighbours import approximate, columns_of, included_in, toggled
from jaxsel.models.sweep import pick
from jaxsel.models.trouble import Trouble
from jaxsel.pytrees import Values, blank, choose, put, record, static, when
from jaxsel.selection.base import Selection
from jaxsel.selection.driver import held_in
from jaxsel.selection.prediction import Candidates, information_criterion, validation_errors
from jaxsel.status import Status

Criterion = Literal["aic", "bic", "validation"]


class BySize(NamedTuple):
    """The history of a search: a model for each number of free terms, from none to S - 1."""

    included: Values  # (S, T)
    log_likelihood: Values  # (S,) NaN for a size that no model has
    df: Values  # (S,) its coefficients
    score: Values  # (S,) the criterion
    exact: Values  # whether the search for these was completed


class _Node(NamedTuple):
    fit: Any  # a `Fit`, or None while it is not needed
    included: Array  # (T,)
    waiting: Array  # (T,) the free terms whose children have not been tried
    rank: Array  # (T,) how many free terms matter more; -1 for a fixed term
    ceiling: Array  # (T,) a bound on each child's maximum
    least_df: Array  # (T,) and the fewest coefficients of any model below it


class _Best(NamedTuple):
    """The best model found in each of S classes."""

    merit: Array  # (S,) higher is better
    included: Array  # (S, T)
    coef: Array  # (S, k)
    df: Array  # (S,)


class _Search(NamedTuple):
    stack: _Node  # the ancestors of `node`
    node: _Node
    depth: Array
    best: _Best
    fits: Array
    doubtful: Array  # whether a fit failed to converge


@record
class Subsets:
    """Choose among all subsets of the `offered` terms."""

    offered: Values  # (T,)
    hierarchy: Values
    max_models: Values
    bic: Values
    validated: bool = static()

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        terms = jax.tree.map(jnp.asarray, terms)
        root = fit_columns(problem, columns_of(problem, terms, self.offered))
        # Unless the history is kept or the choice needs it, the compiler drops this longer search.
        sizes = joined(lambda: _Tree(self, problem, terms, by_size=True).searched(root))
        each, found = sizes.best, sizes
        if self.validated:
            candidates = Candidates(each.coef[None], jnp.ones((1, 1)), jnp.int32(len(each.coef)))
            score = validation_errors(problem, candidates)[0]
            score = jnp.where(jnp.isfinite(each.merit) & ~jnp.isnan(score), score, jnp.inf)
            included = pick(each.included, score.argmin())
        else:
            score = information_criterion(problem, self.bic, each.merit, each.df)
            found = joined(lambda: _Tree(self, problem, terms, by_size=False).searched(root))
            included = found.best.included[0]

        columns = columns_of(problem, terms, included)
        fit = fit_columns(problem, columns)
        trouble = Trouble(fit.status, fit.step).also(found.depth >= 0, Status.STEP_LIMIT)
        result = estimates(
            problem, fit, columns, trouble.also(found.doubtful, Status.NOT_CONVERGED)
        )
        usable = problem.model.usable(result.status)
        scale = problem.model.family.dispersion.scale(each.merit, each.df, problem.data)
        value = jnp.where(jnp.isfinite(each.merit), scale.log_likelihood, jnp.nan)
        return Selection(
            included_in(problem, terms, fit.columns) & usable,
            result,
            {"exact": usable & (found.depth < 0), "models": found.fits},
            BySize(each.included, value, each.df, score, (sizes.depth < 0) & ~sizes.doubtful),
            fit,
        )


class _Tree:
    """A search for the best model by the criterion or, `by_size`, for the best fit of each size."""

    def __init__(self, rule: Subsets, problem: Problem, terms: Terms, by_size: bool) -> None:
        self.rule, self.problem, self.terms, self.by_size = rule, problem, terms, by_size
        self.index = jnp.arange(len(terms.forced))
        self.classes = jnp.arange(len(terms.forced) + 1 if by_size else 1)
        self.needs = terms.parts & rule.offered & rule.hierarchy
        self.held = held_in(terms._replace(parts=self.needs), terms.forced)

    def searched(self, root: Fit) -> _Search:
        """Depth first, from the model with every term. A search that is complete has depth -1."""
        offered, count = jnp.asarray(self.rule.offered), len(self.index)
        node = self._node(root, offered, self.terms.forced | self.held)
        none = blank(_Best(root.value, offered, root.coef, root.value), len(self.classes))
        best = self._recorded(none._replace(merit=none.merit - jnp.inf), root, offered)
        depth = jnp.where(self.problem.status == Status.OK, 0, -1).astype(jnp.int32)
        start = _Search(blank(node, count + 1), node, depth, best, jnp.int32(1), _failed(root))

        def unfinished(state: _Search) -> Array:
            return (state.depth >= 0) & (state.fits < self.rule.max_models)

        return lax.while_loop(
            unfinished, lambda s: self._backed_up(self._down(s)), self._backed_up(start)
        )

    def _backed_up(self, state: _Search) -> _Search:
        """At the nearest ancestor that has a child worth fitting."""

        def pruned(node: _Node) -> _Node:
            return node._replace(waiting=node.waiting & self._promising(node, state.best))

        def up(pair: tuple[_Node, Array]) -> tuple[_Node, Array]:
            depth = pair[1] - 1
            return pruned(jax.tree.map(lambda a: pick(a, jnp.maximum(depth, 0)), light)), depth

        light = state.stack._replace(fit=None)
        node, depth = lax.while_loop(
            lambda pair: (pair[1] >= 0) & ~pair[0].waiting.any(),
            up,
            (pruned(state.node._replace(fit=None)), state.depth),
        )
        fit = state.node.fit
        kept = jax.tree.map(lambda a: pick(a, jnp.maximum(depth, 0)), state.stack.fit)
        fit = jax.tree.map(lambda a, b: jnp.where(depth == state.depth, a, b), fit, kept)
        return state._replace(node=node._replace(fit=fit), depth=depth)

    def _down(self, state: _Search) -> _Search:
        """Fit the waiting child that drops the least."""
        parent = state.node
        term = jnp.where(parent.waiting, parent.rank, -1).argmax()
        dropped = self.index == term
        included = parent.included & ~dropped
        fit = self._without(parent, term, included)
        return _Search(
            put(state.stack, state.depth, parent._replace(waiting=parent.waiting & ~dropped)),
            self._node(fit, included, included & (parent.rank < pick(parent.rank, term))),
            state.depth + 1,
            self._recorded(state.best, fit, included),
            state.fits + 1,
            state.doubtful | _failed(fit),
        )

    def _whole(self, fit: Fit, included: Array) -> Array:
        """Whether no column is aliased. Otherwise one may take the place of a term that leaves."""
        return (fit.columns == columns_of(self.problem, self.terms, included) & self.varies).all()

    @property
    def varies(self) -> Array:
        problem = self.problem
        return (problem.scale > 0) | (problem.means != problem.centre)

    def _without(self, parent: _Node, term: Array, included: Array) -> Fit:
        problem, whole = self.problem, self._whole(parent.fit, parent.included)
        asked = columns_of(problem, self.terms, included) & self.varies
        moved = toggled(problem, self.terms, parent.fit, term)
        if not problem.model.family.quadratic:
            guess = moved.guess()
            return fit_columns(problem, asked, guess._replace(trusted=guess.trusted & whole))
        change = moved.tableau[-1, -1] - parent.fit.tableau[-1, -1]
        moved = moved._replace(value=moved.value - change / 2)
        return when(~whole, lambda _: fit_columns(problem, asked), moved)

    def _node(self, fit: Fit, included: Array, fixed: Array) -> _Node:
        loss, df, _ = approximate(self.problem, self.terms, fit)
        loss = jnp.where(jnp.isnan(loss), 0.0, loss)
        free = included & ~fixed
        ahead = free & jnp.where(
            self.index < self.index[:, None], loss >= loss[:, None], loss > loss[:, None]
        )
        own = included_in(self.problem, self.terms, fit.columns) * df
        least_df = self.problem.model.intercepts + ((ahead | fixed) * own).sum(axis=1)
        exact = self.problem.model.family.quadratic & self._whole(fit, included)
        # A child cannot drop a part of a term that it fixes.
        possible = ~((ahead | fixed) & self.needs.T).any(axis=1)
        return _Node(
            fit,
            included,
            free & possible,
            jnp.where(free, ahead.sum(axis=1), -1),
            fit.value - jnp.where(exact, loss / 2, 0.0),
            least_df.astype(float),
        )

    def _merit(self, value: Array, df: Array) -> Array:
        if self.by_size:
            return value
        return -information_criterion(self.problem, self.rule.bic, value, df)

    def _size(self, included: Array) -> Array:
        return (included & ~self.terms.forced).sum()

    def _promising(self, node: _Node, best: _Best) -> Array:
        """(T,) whether a child, or a model below it, could be better than any found."""
        bound = self._merit(node.ceiling, node.least_df)
        if not self.by_size:
            return bound > best.merit[0]
        smallest = self._size(node.included & (node.rank < 0)) + node.rank
        within = (self.classes >= smallest[:, None]) & (self.classes < self._size(node.included))
        return (within & (bound[:, None] > best.merit)).any(axis=1)

    def _recorded(self, best: _Best, fit: Fit, included: Array) -> _Best:
        df = fit.columns.sum().astype(float)
        found = _Best(self._merit(fit.value, df), included, fit.coef, df)
        slot = self._size(included) if self.by_size else 0
        old = jax.tree.map(lambda values: pick(values, slot), best)
        allowed = ~(self.needs & included[:, None] & ~included).any()
        return put(best, slot, choose(allowed & (found.merit > old.merit), found, old))


def _failed(fit: Fit) -> Array:
    return (fit.status != Status.OK) & (fit.status != Status.SEPARATION)
