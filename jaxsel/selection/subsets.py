"""The best subset of terms, by branch and bound.

A node of the tree is a fitted model, in which some terms are fixed. Its children each drop one
free term and fix those that matter more, so every subset is met once, and no descendant fits
better than its ancestor. The most promising children are tried first, which finds good
models early; those that drop much are then cut off with all their descendants.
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


class _Children(NamedTuple):
    """The child of a node that drops each of the T terms."""

    included: Array  # the node's own terms
    rank: Array  # how many free terms matter more; -1 for a fixed term
    bound: Array  # on the merit of the child and all below it; -inf once there is nothing to try
    promise: Array  # the highest is tried first


class _Best(NamedTuple):
    """The best model found in each of S classes."""

    merit: Array  # (S,) higher is better
    included: Array  # (S, T)
    coef: Array  # (S, k)
    df: Array  # (S,)


class _Search(NamedTuple):
    fitted: Fit  # for each depth, on the way to the current node
    children: _Children  # likewise
    depth: Array
    waiting: Array  # (T,) the current node's children that are worth fitting
    best: _Best
    fits: Array
    doubtful: Array  # whether a fit failed to converge


@record
class Subsets:
    """Choose among all subsets of the `offered` terms."""

    offered: Values  # (T,)
    needs: Values  # (T, T) the terms without which each cannot be in a model, if there are any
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
        self.needs, self.fixed = rule.needs, terms.forced
        if rule.needs is not None:
            self.fixed |= held_in(terms._replace(parts=rule.needs), terms.forced)
        self.varies = (problem.scale > 0) | (problem.means != problem.centre)

    def searched(self, root: Fit) -> _Search:
        """Depth first, from the model with every term. A search that is complete has depth -1."""
        offered, count = jnp.asarray(self.rule.offered), len(self.index)
        none = blank(_Best(root.value, offered, root.coef, root.value), len(self.classes))
        best = self._recorded(none._replace(merit=none.merit - jnp.inf), root, offered)
        node = root, self._children(root, offered, self.fixed)
        fitted, children = put(blank(node, count + 1), 0, node)
        depth = jnp.where(self.problem.status == Status.OK, 0, -1).astype(jnp.int32)
        start = _Search(fitted, children, depth, offered, best, jnp.int32(1), _failed(root))
        return lax.while_loop(
            lambda state: (state.depth >= 0) & (state.fits < self.rule.max_models),
            lambda state: self._backed_up(self._down(state)),
            self._backed_up(start),
        )

    def _backed_up(self, state: _Search) -> _Search:
        """At the nearest ancestor that has a child worth fitting."""

        def at(depth: Array) -> tuple[Array, Array]:
            return depth, self._promising(_at(state.children, depth), state.best)

        depth, waiting = lax.while_loop(
            lambda pair: (pair[0] >= 0) & ~pair[1].any(), lambda p: at(p[0] - 1), at(state.depth)
        )
        return state._replace(depth=depth, waiting=waiting)

    def _down(self, state: _Search) -> _Search:
        """Fit the most promising child."""
        parent, depth = _at(state.children, state.depth), state.depth
        term = jnp.where(state.waiting, parent.promise, -jnp.inf).argmax()
        included = parent.included & (self.index != term)
        fit = self._without(_at(state.fitted, depth), parent.included, term)
        node = (
            fit,
            self._children(fit, included, included & (parent.rank < pick(parent.rank, term))),
        )
        tried = state.children._replace(bound=state.children.bound.at[depth, term].set(-jnp.inf))
        fitted, children = put((state.fitted, tried), depth + 1, node)
        best, doubtful = self._recorded(state.best, fit, included), state.doubtful | _failed(fit)
        return _Search(fitted, children, depth + 1, state.waiting, best, state.fits + 1, doubtful)

    def _columns(self, included: Array) -> Array:
        return columns_of(self.problem, self.terms, included) & self.varies

    def _whole(self, fit: Fit, included: Array) -> Array:
        """Whether no column is aliased. Otherwise one may take the place of a term that leaves."""
        return (fit.columns == self._columns(included)).all()

    def _without(self, parent: Fit, included: Array, term: Array) -> Fit:
        problem, whole = self.problem, self._whole(parent, included)
        asked = self._columns(included & (self.index != term))
        moved = toggled(problem, self.terms, parent, term)
        if not problem.model.family.quadratic:
            guess = moved.guess()
            return fit_columns(problem, asked, guess._replace(trusted=guess.trusted & whole))
        change = moved.tableau[-1, -1] - parent.tableau[-1, -1]
        moved = moved._replace(value=moved.value - change / 2)
        return when(~whole, lambda _: fit_columns(problem, asked), moved)

    def _children(self, fit: Fit, included: Array, fixed: Array) -> _Children:
        problem, free = self.problem, included & ~fixed
        statistic, df, _ = approximate(problem, self.terms, fit)
        loss = jnp.where(jnp.isfinite(statistic), statistic / 2, 0.0)
        earlier = self.index < self.index[:, None]
        ahead = free & jnp.where(earlier, loss >= loss[:, None], loss > loss[:, None])
        rank = jnp.where(free, ahead.sum(axis=1, dtype=jnp.int32), -1)
        own = (included_in(problem, self.terms, fit.columns) * df).astype(jnp.int32)
        least_df = problem.model.intercepts + ((ahead | fixed) * own).sum(axis=1, dtype=jnp.int32)
        possible = free
        if self.needs is not None:  # a child cannot drop a part of a term that it fixes
            possible &= ~((ahead | fixed) & self.needs.T).any(axis=1)
        exact = problem.model.family.quadratic & self._whole(fit, included)
        bound = self._merit(fit.value - exact * loss, least_df)
        promise = (
            bound if problem.model.family.quadratic else self._merit(fit.value - loss, least_df)
        )
        promise = rank.astype(float) if self.by_size else promise
        return _Children(included, rank, jnp.where(possible, bound, -jnp.inf), promise)

    def _merit(self, value: Array, df: Array) -> Array:
        if self.by_size:
            return value
        return -information_criterion(self.problem, self.rule.bic, value, df)

    def _size(self, included: Array) -> Array:
        return (included & ~self.terms.forced).sum()

    def _promising(self, node: _Children, best: _Best) -> Array:
        """(T,) whether a child, or a model below it, could be better than any found."""
        if not self.by_size:
            return node.bound > best.merit[0]
        smallest = self._size(node.included & (node.rank < 0)) + node.rank
        within = (self.classes >= smallest[:, None]) & (self.classes < self._size(node.included))
        return (within & (node.bound[:, None] > best.merit)).any(axis=1)

    def _recorded(self, best: _Best, fit: Fit, included: Array) -> _Best:
        df = fit.columns.sum().astype(float)
        found = _Best(self._merit(fit.value, df), included, fit.coef, df)
        slot = self._size(included) if self.by_size else 0
        old = _at(best, slot)
        allowed = self.needs is None or ~(self.needs & included[:, None] & ~included).any()
        return put(best, slot, choose(allowed & (found.merit > old.merit), found, old))


def _at(stacked: Any, index: Values) -> Any:
    return jax.tree.map(lambda values: pick(values, jnp.maximum(index, 0)), stacked)


def _failed(fit: Fit) -> Array:
    return (fit.status != Status.OK) & (fit.status != Status.SEPARATION)
