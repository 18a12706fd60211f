"""Conditional logistic regression for matched sets."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import Data, weighted
from jaxsel.models.families.base import Family
from jaxsel.models.families.cox import Cox, RiskSets
from jaxsel.models.families.subsets import log_shares
from jaxsel.models.ordering import (
    group_bounds,
    group_starts,
    running_sum,
    sort_order,
    take,
)
from jaxsel.models.products import outer_sum


class MatchedSets(NamedTuple):
    """Rows sorted by set. Arrays are (n,)."""

    y: Array
    weights: Array | None  # the weight of the row's set, or zero for padding
    starts: Array  # marks the first row of each set
    last: Array  # the last row of this row's set
    cases: Array  # at a set's last row, its number of cases; elsewhere zero
    set_weights: Array  # at an informative set's last row, its weight; elsewhere zero
    risk_sets: RiskSets | None  # the same rows as a Cox model, if no set has several cases


@dataclass(frozen=True)
class ConditionalLogistic(Family):
    """The exact conditional likelihood.

    A set with m cases is compared with all its subsets of size m, by a recursion that costs
    m operations a row. With one case in each set that is a stratified Cox model.

    A weight belongs to a whole set: its rows must share it, apart from padding of weight zero.

    Attributes
    ----------
    max_cases
        The largest number of cases in any set. A larger set makes the likelihood NaN.
    """

    max_cases: int = 1

    name = "conditional_logistic"
    has_intercept = False
    binary = True

    def prepare(self, design: Array, data: Data) -> tuple[Array, MatchedSets]:
        used = jnp.ones(len(data.y), bool) if data.weights is None else data.weights > 0
        case = used & (data.y > 0)
        kind = used.astype(jnp.uint64) + case
        order = sort_order([(data.strata.astype(jnp.uint64) << 2 | kind) << 30])
        y, used = take(case, order).astype(float), take(used, order)
        weights = None if data.weights is None else take(data.weights, order)
        starts = group_starts([take(data.strata, order)])
        cases, size = running_sum(jnp.stack([y, used]), starts)
        counts = jnp.roll(starts, -1) & (cases > 0) & (cases < size)
        set_weights = weighted(counts.astype(float), weights)
        set_weights = jnp.where(cases > self.max_cases, jnp.nan, set_weights)
        rows, last = jnp.arange(len(y), dtype=jnp.int32), group_bounds(starts)[1]
        y *= take(counts, last)
        risk_sets = None
        if self.max_cases == 1:  # the case is its set's last row, and a tie of one
            present = None if weights is None else used.astype(float)
            risk_sets = RiskSets(set_weights, present, starts, rows, rows, set_weights, 0 * y)
        cases = jnp.where(counts, cases, 0).astype(jnp.int32)
        sets = MatchedSets(y, weights, starts, last, cases, set_weights, risk_sets)
        return take(design, order), sets

    def varies(self, outcome: MatchedSets) -> Array:
        return (outcome.cases > 0).any()

    def log_likelihood(self, outcome: MatchedSets, predictor: Array) -> Array:
        if outcome.risk_sets is not None:
            return Cox("none").log_likelihood(outcome.risk_sets, predictor)
        y, weights, starts, last, cases, set_weights, _ = outcome
        used = jnp.ones(len(y), bool) if weights is None else weights > 0
        shares = log_shares(predictor, y, used, starts, last, take(cases, last), self.max_cases)
        return weighted(shares, weights).sum() + 0 * set_weights.sum()  # NaN for too many cases

    def evaluate(self, outcome: MatchedSets, predictor: Array) -> tuple[Array, Array]:
        if outcome.risk_sets is not None:
            return Cox("none").evaluate(outcome.risk_sets, predictor)
        return super().evaluate(outcome, predictor)

    def information(
        self, design: Array, outcome: MatchedSets, predictor: Array
    ) -> tuple[Array, Array]:
        if outcome.risk_sets is not None:
            return Cox("none").information(design, outcome.risk_sets, predictor)
        # A column that is constant within every set has only rounding error for information,
        # so it is judged against its fitted sum of squares.
        residual = lax.stop_gradient(self.evaluate(outcome, predictor)[1])
        fitted = weighted(outcome.y, outcome.weights) - residual
        return super().information(design, outcome, predictor)[0], design**2 @ fitted

    def score_products(self, design: Array, outcome: MatchedSets, coef: Array) -> Array:
        """Each matched set is a unit."""
        scores = running_sum(design * self.evaluate(outcome, coef @ design)[1], outcome.starts)
        return outer_sum(scores * (outcome.cases > 0), outcome.set_weights)
