"""The partial likelihood of sorted rows, in time linear in their number.

Each risk set is summed on the scale of its own highest risk where the predictors are far apart,
so nothing overflows however far one row lies from the rest.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import weighted
from jaxsel.models.families.logs import each_log, log_falling, sum_of_logs
from jaxsel.models.ordering import decaying_sum, running_max, running_sum, take
from jaxsel.models.products import cross_products

_PLAIN = 150.0  # predictors within this of zero need no rescaling, even in squared denominators
_LOWEST = -1e300


class TiedEvents(NamedTuple):
    """The first and the last row with each row's stratum, time and status. Arrays are (n,)."""

    first: Array
    last: Array
    gone: Array | None = None  # Efron: the fraction of the tie that has left an event's risk set
    total: Array | None = None  # Efron, with frequencies above 1: the number of events in the tie


class RiskSets(NamedTuple):
    """Rows sorted by stratum, then latest time first, then censored before events.

    The risk set of an event is therefore every row of its stratum up to the end of its tie.
    """

    events: Array  # (n,) how many events a row stands for
    people: Array | None  # (n,) how many people at risk
    starts: Array | None  # (n,) marks the first row of each stratum, if there are strata
    ties: TiedEvents | None


class Risks:
    """The risk sets at one value of the predictor."""

    def __init__(self, sets: RiskSets, predictor: Array) -> None:
        self.sets, self.ties, is_event = sets, sets.ties, sets.events > 0
        fixed = lax.stop_gradient(predictor)
        self._plain = jnp.abs(fixed).max() < _PLAIN
        level, self._kept = _levels(sets, fixed, self._plain)
        self._shifted = predictor - level
        if sets.people is not None:
            self._shifted = jnp.where(sets.people > 0, self._shifted, 0.0)
        self.risk = weighted(jnp.exp(self._shifted), sets.people)
        whole, tied = self._sums(self.risk)
        self._gone = None if self.ties is None else self.ties.gone
        self._copies = None
        if self.ties is not None and self.ties.total is not None and tied is not None:
            self._copies = _Copies.of(jnp.where(is_event, whole, 1.0), tied, self.ties.total, sets)
            self._gone = self._copies.gone
        self.denominator = jnp.where(is_event, self._less_gone(whole, tied), 1.0)

    def log_likelihood(self) -> Array:
        events = self.sets.events
        if self._copies is not None:
            return events @ (self._shifted - self._copies.log_denominator)
        if self.sets.people is None:
            return jnp.sum(events * self._shifted) - sum_of_logs(self.denominator)
        return events @ (self._shifted - each_log(self.denominator))

    def expected(self) -> Array:
        """(n,) the events that each row is expected to have had."""
        return self.risk * self._while_at_risk(self.sets.events / self.denominator)

    def information(self, design: Array) -> tuple[Array, Array]:
        """The information, and the second moments from which it is what is left."""
        whole, tied = self._sums(design * self.risk)
        moments = cross_products(design, self.expected())
        means = self._less_gone(whole, tied) / self.denominator
        matrix = moments - cross_products(means, self.sets.events)
        if self._copies is not None:
            matrix -= cross_products(self._copies.contrast(whole, tied), self._copies.spread)
        return matrix, jnp.diag(moments)

    def scores(self, design: Array) -> Array:
        """(k, n) Lin and Wei's score residuals."""
        events, ties = self.sets.events, self.ties
        whole, tied = self._sums(design * self.risk)
        hazard, means = events / self.denominator, self._less_gone(whole, tied) / self.denominator
        moments = means * hazard
        spared = moments * (0.0 if self._gone is None else self._gone)
        if (copies := self._copies) is not None:
            extra = copies.contrast(whole, tied) * copies.spread
            moments, spared = moments + extra / copies.whole, spared + extra / copies.tied
        expected = design * self._while_at_risk(hazard) - self._while_at_risk(moments, spared)
        if ties is not None:
            totals = self._over_ties(jnp.concatenate([events[None], means * events]))
            means = totals[1:] / jnp.where(events > 0, totals[0], 1.0)
        return events * (design - means) - self.risk * expected

    def _running(self, values: Array, reverse: bool = False) -> Array:
        general = partial(decaying_sum, values, self._kept, reverse)
        if self.sets.starts is not None or values.ndim > 1:
            return general()
        return lax.cond(self._plain, lambda: lax.cumsum(values, reverse=reverse), general)

    def _over_ties(self, values: Array) -> Array:
        assert self.ties is not None
        starts = jnp.arange(len(self.risk)) == self.ties.first
        return take(running_sum(values, starts), self.ties.last)

    def _sums(self, values: Array) -> tuple[Array, Array | None]:
        """For each event, the sum of `values` over its risk set and, for Efron, over its tie."""
        running, ties = self._running(values), self.ties
        if ties is None:
            return running, None
        whole = take(running, ties.last)
        if ties.total is not None:
            return whole, self._over_ties(values)
        return whole, None if ties.gone is None else whole - take(running - values, ties.first)

    def _less_gone(self, whole: Array, tied: Array | None) -> Array:
        return whole if tied is None or self._gone is None else whole - self._gone * tied

    def _while_at_risk(self, values: Array, spared: Array | None = None) -> Array:
        """For each row, the sum of `values` over the events whose risk sets hold it.

        A tied event is `spared` a part of the values of its own tie.
        """
        running, ties = self._running(values, reverse=True), self.ties
        if ties is None:
            return running
        whole = take(running, ties.first)
        if self._gone is None:
            return whole
        return whole - self._over_ties(values * self._gone if spared is None else spared)


def _levels(sets: RiskSets, predictor: Array, plain: Array) -> tuple[Array, Array]:
    """The log of each row's unit of risk, and what a sum keeps on its way from the row before."""
    starts = jnp.arange(len(predictor)) == 0 if sets.starts is None else sets.starts

    def rescaled() -> tuple[Array, Array]:
        present = (
            predictor if sets.people is None else jnp.where(sets.people > 0, predictor, _LOWEST)
        )
        level = running_max(present, starts)
        level = level if sets.ties is None else take(level, sets.ties.last)
        return level, jnp.where(starts, 0.0, jnp.exp(jnp.roll(level, 1) - level))

    return lax.cond(plain, lambda: (jnp.zeros_like(predictor), 1.0 - starts), rescaled)


class _Copies(NamedTuple):
    """Efron's denominators, averaged over a tie of any size in closed form. Arrays are (n,).

    The r-th of d denominators is whole - tied r / d. Its risk set's mean lies rho_r times
    `contrast` from that of the whole set, where 1 + rho_r is the whole over the denominator.
    """

    whole: Array
    tied: Array
    log_denominator: Array  # the mean of the logarithms
    gone: Array  # the fraction that gives their harmonic mean
    spread: Array  # the row's events times the variance of rho

    @classmethod
    def of(cls, whole: Array, tied: Array, total: Array, sets: RiskSets) -> "_Copies":
        is_event = sets.events > 0
        share = jnp.where(is_event, jnp.maximum(tied / whole, 1e-100), 0.5)
        total, ones = jnp.where(is_event, total, 1.0), jnp.ones_like(share)

        def mean_log(log_share: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda v: log_falling(jnp.exp(v), total) / total, (log_share,), (ones,))

        (value, slope), (_, curvature) = jax.jvp(mean_log, (jnp.log(share),), (ones,))
        rho = -slope
        gone = jnp.where(is_event, jnp.clip(rho / (1 + rho) / share, 0.0, 1.0), 0.0)
        spread = sets.events * (-curvature - rho - rho**2)
        return cls(whole, whole * share, jnp.log(whole) + value, gone, spread)

    def contrast(self, whole: Array, tied: Array | None) -> Array:
        """From sums of the columns times the risks."""
        assert tied is not None
        return whole / self.whole - tied / self.tied
