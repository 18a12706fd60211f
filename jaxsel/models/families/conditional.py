"""Conditional logistic regression for matched sets."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsel.errors import DataError
from jaxsel.models.concordance import concordance
from jaxsel.models.data import ROLES, Data, weighted, with_offset
from jaxsel.models.families.base import Family
from jaxsel.models.families.cox import Cox
from jaxsel.models.families.risk_sets import Risks, RiskSets
from jaxsel.models.families.subsets import log_shares
from jaxsel.models.ordering import (
    group_bounds,
    group_starts,
    running_sum,
    sort_order,
    take,
    unsorted,
)
from jaxsel.models.pattern import Pattern, batch_strata
from jaxsel.pytrees import Values, record


@record
class WithinSets:
    """The cases of each matched set, given how many it has, by their conditional probabilities."""

    cases: Values  # (sets,)

    name: ClassVar[str] = "within sets"
    draws: ClassVar[tuple[str, ...]] = ("y",)
    binary: ClassVar[bool] = True

    def __call__(self, key: Array, predictor: Array, strata: Array) -> tuple[Array, None]:
        def total(values: Array) -> Array:
            return jax.ops.segment_sum(values, strata, len(self.cases))

        def halve(step: Array, shift: Array) -> Array:
            short = total(jax.nn.sigmoid(predictor + shift[strata])) < self.cases
            return shift + jnp.where(short, reach, -reach) * 0.5 ** (step + 1)

        def try_again(state: tuple[Array, Array]) -> tuple[Array, Array]:
            number, y = state
            drawn = jax.random.uniform(jax.random.fold_in(key, number), y.shape, float) < risk
            return number + 1, jnp.where((total(y) == self.cases)[strata], y, drawn)

        # Independent draws, kept when their count is right. Any shift of a set's odds would do;
        # the one that expects that count needs the fewest tries.
        reach = jnp.abs(predictor).max() + 30
        shift = lax.fori_loop(0, 40, halve, jnp.zeros(len(self.cases)))
        risk, start = (
            jax.nn.sigmoid(predictor + shift[strata]),
            (jnp.int32(0), jnp.zeros(len(predictor))),
        )
        _, y = lax.while_loop(lambda s: (total(s[1]) != self.cases).any(), try_again, start)
        return y, None


class MatchedSets(NamedTuple):
    """Rows sorted by set, with its cases last. Arrays are (n,)."""

    y: Array  # zero throughout a set that lacks a case or a control
    copies: Array | None  # the frequency of the row's set, or zero for padding
    starts: Array  # marks the first row of each set
    cases: Array  # the number in the row's set; zero if it holds no information
    check: Array  # 0, or NaN if a set has more cases than was promised
    order: Array
    risk_sets: RiskSets | None  # the same rows as a Cox model, if no set has several cases
    offset: Array | None


class ConditionalLogistic(Family):
    """The exact conditional likelihood.

    A set with m cases is compared with all its subsets of size m, by a recursion that costs
    m operations a row. With one case in each set that is a stratified Cox model.

    A frequency belongs to a whole set: its rows must share it, apart from padding.

    Attributes
    ----------
    max_cases
        The largest number of cases in any set. A larger set makes the likelihood NaN.
    """

    name = "conditional_logistic"
    title = "Conditional logistic regression"
    ratio = "odds_ratio"
    has_intercept = False
    binary = True
    needs = ("strata",)
    optional = ("weights", "offset")
    unit = "strata"
    path_end = Cox.path_end

    max_cases: int = 1

    def __init__(self, max_cases: int = 1) -> None:
        self.max_cases = max_cases

    def check(self, data: Data) -> None:
        super().check(data)
        batch = Data(None, **{name: np.atleast_2d(a) for name, a in data.roles().items()})
        for role in ("weights", "sampling_weights", "cluster"):
            if (values := getattr(batch, role)) is not None:
                used = slice(None) if batch.weights is None else batch.weights > 0
                sets, values = batch_strata(batch)[used].ravel(), values[used].ravel()
                _, first, member = np.unique(sets, return_index=True, return_inverse=True)
                if (values != values[first][member]).any():
                    message = f"The rows of a matched set must share one {ROLES[role].column}."
                    raise DataError(message.replace("_", " "), role)

    def adapted(self, pattern: Pattern) -> "ConditionalLogistic":
        return self.changed(max_cases=pattern.most_cases)

    def information_count(self, data: Data) -> tuple[int, str]:
        cases = np.bincount(data.strata, weighted(data.y, data.weights))
        controls = np.bincount(data.strata, weighted(1 - data.y, data.weights))
        return int(np.minimum(cases, controls).sum()), "events"

    def imitate(self, data: Data, predictor: np.ndarray, width: int) -> dict[str, Any]:
        return {"distribution": WithinSets(np.bincount(data.strata, data.y))}

    def prepare(self, design: Array, data: Data) -> tuple[Array, MatchedSets]:
        used = jnp.ones(len(data.y), bool) if data.weights is None else data.weights > 0
        case = used & (data.y > 0)
        kind = used.astype(jnp.uint64) + case
        order = sort_order([(data.strata.astype(jnp.uint64) << 2 | kind) << 30])
        y, used = take(case, order).astype(float), take(used, order)
        copies = None if data.weights is None else take(data.weights, order)
        starts = group_starts([take(data.strata, order)])
        cases, size = take(running_sum(jnp.stack([y, used]), starts), group_bounds(starts)[1])
        cases = jnp.where(cases < size, cases, 0).astype(jnp.int32)
        check = jnp.where(cases.max() > self.max_cases, jnp.nan, 0.0)
        y *= cases > 0
        risk_sets, offset = None, None if data.offset is None else take(data.offset, order)
        if self.max_cases == 1:
            people = None if copies is None else used.astype(float)
            events = weighted(y, copies) + check
            pooled = None if copies is None else events
            risk_sets = RiskSets(events, people, starts, None, offset, pooled=pooled)
        sets = MatchedSets(y, copies, starts, cases, check, order, risk_sets, offset)
        return take(design, order), sets

    def varies(self, outcome: MatchedSets) -> Array:
        return (outcome.cases > 0).any()

    def log_likelihood(self, outcome: MatchedSets, predictor: Array) -> Array:
        if outcome.risk_sets is not None:
            return Risks(outcome.risk_sets, predictor).log_likelihood()
        y, copies, starts, cases, check, *_ = outcome
        used = cases > 0 if copies is None else (cases > 0) & (copies > 0)
        predictor = with_offset(predictor, outcome.offset)
        shares = log_shares(predictor, y, used, starts, cases, self.max_cases)
        return weighted(shares, copies).sum() + check

    def evaluate(self, outcome: MatchedSets, predictor: Array) -> tuple[Array, Array]:
        if outcome.risk_sets is None:
            return super().evaluate(outcome, predictor)
        risks = Risks(outcome.risk_sets, predictor)
        return risks.log_likelihood(), outcome.risk_sets.events - risks.expected()

    def information(
        self, design: Array, outcome: MatchedSets, predictor: Array
    ) -> tuple[Array, Array]:
        if outcome.risk_sets is not None:
            return Risks(outcome.risk_sets, predictor).information(design)
        # A column that is constant within every set has only rounding error for information,
        # so it is judged against its fitted sum of squares.
        residual = lax.stop_gradient(self.evaluate(outcome, predictor)[1])
        fitted = weighted(outcome.y, outcome.copies) - residual
        return super().information(design, outcome, predictor)[0], design**2 @ fitted

    def sway(self, change: Array) -> Array:
        return self.max_cases * jnp.ptp(change)

    def scores(self, design: Array, outcome: MatchedSets, coef: Array) -> Array:
        return unsorted(super().scores(design, outcome, coef), outcome.order)

    def measures(self, predictor: Array, data: Data) -> dict[str, Array]:
        predictor = with_offset(predictor, data.offset)
        return {"concordance": concordance(predictor, data, shared_weights=True)}
