"""Cox's proportional hazards model, with strata and Efron's or Breslow's handling of ties."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import Data, weighted
from jaxsel.models.families.base import Family
from jaxsel.models.families.logs import sum_of_logs
from jaxsel.models.ordering import (
    group_bounds,
    group_starts,
    running_sum,
    sort_order,
    take,
)
from jaxsel.models.products import cross_products, outer_sum

Ties = Literal["efron", "breslow"]


class RiskSets(NamedTuple):
    """Rows sorted by stratum, then latest time first, then censored before events.

    The risk set of an event is therefore every row of its stratum up to `last`. Arrays are (n,).
    """

    events: Array  # the weight of an event, else zero
    weights: Array | None
    strata: Array | None  # marks the first row of each stratum
    first: Array  # the first and the last row with this row's stratum, time and status
    last: Array
    share: Array  # the weight of this event's denominator: under Efron, the mean over its tie
    gone: Array  # Efron: the fraction of the tied events that has left this denominator


@dataclass(frozen=True)
class Cox(Family):
    """The partial likelihood, in time linear in n after one sort.

    Attributes
    ----------
    ties
        Only exactly equal times are tied. ``"none"`` promises that no two events of a stratum
        share a time, in which case the two methods agree and their bookkeeping is skipped.
    """

    ties: Ties | Literal["none"] = "efron"

    name = "cox"
    has_intercept = False
    binary = True

    def prepare(self, design: Array, data: Data) -> tuple[Array, RiskSets]:
        events = weighted(data.y, data.weights)
        # The bits of a non-negative double sort as it does, and its sign bit is spare.
        time = lax.bitcast_convert_type(data.time, jnp.uint64)
        keys = [~(time << 1 | (events <= 0))]
        if data.strata is not None:
            keys.insert(0, data.strata)
        order = sort_order(keys)
        keys = [take(key, order) for key in keys]
        events = take(events, order)
        weights = None if data.weights is None else take(data.weights, order)
        tie = group_starts(keys)
        first, last = group_bounds(tie)
        tied = last - first + 1.0
        share = events
        if self.ties == "efron" and weights is not None:
            share = take(running_sum(events, tie), last) / tied
        gone = jnp.where(events > 0, (jnp.arange(len(order)) - first) / tied, 0.0)
        strata = None if data.strata is None else group_starts(keys[:1])
        return take(design, order), RiskSets(events, weights, strata, first, last, share, gone)

    def varies(self, outcome: RiskSets) -> Array:
        return (outcome.events > 0).any()

    def log_likelihood(self, outcome: RiskSets, predictor: Array) -> Array:
        denominator = self._denominators(outcome, predictor)[1]
        if outcome.weights is None:
            return jnp.sum(outcome.events * predictor) - sum_of_logs(denominator)
        return jnp.sum(outcome.events * predictor - outcome.share * jnp.log(denominator))

    def evaluate(self, outcome: RiskSets, predictor: Array) -> tuple[Array, Array]:
        risk, denominator = self._denominators(outcome, predictor)
        expected = risk * self._while_at_risk(outcome, outcome.share / denominator)
        return self.log_likelihood(outcome, predictor), outcome.events - expected

    def information(
        self, design: Array, outcome: RiskSets, predictor: Array
    ) -> tuple[Array, Array]:
        risk, denominator = self._denominators(outcome, predictor)
        expected = risk * self._while_at_risk(outcome, outcome.share / denominator)
        sums = self._over_risk_sets(outcome, design * risk)
        moments = cross_products(design, expected)
        return moments - cross_products(sums / denominator, outcome.share), jnp.diag(moments)

    def score_products(self, design: Array, outcome: RiskSets, coef: Array) -> Array:
        """Lin and Wei's score residuals, each row a unit."""
        risk, denominator = self._denominators(outcome, coef @ design)
        hazard = outcome.share / denominator
        means = self._over_risk_sets(outcome, design * risk) / denominator
        tie = jnp.arange(len(risk)) == outcome.first
        tie_means = take(running_sum(means, tie), outcome.last) / (outcome.last - outcome.first + 1)
        expected = design * self._while_at_risk(outcome, hazard)
        expected -= self._while_at_risk(outcome, means * hazard)
        return outer_sum(outcome.events * (design - tie_means) - risk * expected, outcome.weights)

    def _denominators(self, outcome: RiskSets, predictor: Array) -> tuple[Array, Array]:
        """Each row's relative risk, and each event's denominator (1 for other rows)."""
        risk = weighted(jnp.exp(predictor), outcome.weights)
        return risk, jnp.where(outcome.events > 0, self._over_risk_sets(outcome, risk), 1.0)

    def _over_risk_sets(self, outcome: RiskSets, values: Array) -> Array:
        """For each event, the sum of `values` over its risk set."""
        running = running_sum(values, outcome.strata)
        if self.ties == "none":
            return running
        whole = take(running, outcome.last)
        if self.ties == "breslow":
            return whole
        return whole - outcome.gone * (whole - take(running - values, outcome.first))

    def _while_at_risk(self, outcome: RiskSets, values: Array) -> Array:
        """For each row, the sum of `values` over the events whose risk sets hold it."""
        running = running_sum(values, outcome.strata, reverse=True)
        if self.ties == "none":
            return running
        whole = take(running, outcome.first)
        if self.ties == "breslow":
            return whole
        spared = values * outcome.gone
        running = running_sum(spared, outcome.strata, reverse=True)
        return whole - (take(running, outcome.first) - take(running - spared, outcome.last))
