"""The partial likelihood of sorted rows, in time linear in their number.

Each risk set is summed on the scale of its own highest risk where the predictors are far apart,
so nothing overflows however far one row lies from the rest.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import weighted, with_offset
from jaxsel.models.families.logs import each_log, log_falling, sum_of_logs
from jaxsel.models.ordering import decaying_sum, running_max, running_sum, take
from jaxsel.models.products import cross_products
from jaxsel.passes import in_all_lanes

_PLAIN = 150.0  # predictors within this of zero need no rescaling, even in squared denominators
_LOWEST = -1e300
_LEAST_TOTAL = 1e-280
_SMALLEST = 1e-20  # share of all risks, below which a set with entries has too few digits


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
    offset: Array | None = None
    before_entry: Array | None = None  # (n,) the first row at whose time a row had not entered
    # (n,) `events`, unless all are 0 or 1. For Efron, at the mean sampling weight of their tie.
    pooled: Array | None = None

    @property
    def hazard_events(self) -> Array:
        """(n,) how often each row's denominator counts."""
        return self.events if self.pooled is None else self.pooled


class Risks:
    """The risk sets at one value of the predictor."""

    def __init__(self, sets: RiskSets, predictor: Array) -> None:
        self.sets, self.ties, is_event = sets, sets.ties, sets.events > 0
        predictor = with_offset(predictor, sets.offset)
        fixed = lax.stop_gradient(predictor)
        self._plain = in_all_lanes(jnp.abs(fixed).max() < _PLAIN)
        self._level, self._kept = self._levels(fixed)
        self._shifted = predictor - self._level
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
        events, copies = self.sets.events, self._copies
        if self.sets.pooled is None:
            return jnp.sum(events * self._shifted) - sum_of_logs(self.denominator)
        logs = each_log(self.denominator) if copies is None else copies.log_denominator
        return jnp.sum(events * self._shifted - self.sets.pooled * logs)

    def hazards(self) -> Array:
        """(n,) each row's part of the hazard at a predictor and an offset of 0."""
        return self.sets.hazard_events / self.denominator * jnp.exp(-self._level)

    def expected(self) -> Array:
        """(n,) the events that each row is expected to have had."""
        return self.risk * self._while_at_risk(self.sets.hazard_events / self.denominator)

    def information(self, design: Array) -> tuple[Array, Array]:
        """The information, and the second moments from which it is what is left."""
        whole, tied = self._sums(design * self.risk)
        moments = cross_products(design, self.expected())
        means = self._less_gone(whole, tied) / self.denominator
        matrix = moments - cross_products(means, self.sets.hazard_events)
        if self._copies is not None:
            matrix -= cross_products(self._copies.contrast(whole, tied), self._copies.spread)
        return matrix, jnp.diag(moments)

    def scores(self, design: Array) -> Array:
        """(k, n) Lin and Wei's score residuals."""
        events, ties = self.sets.hazard_events, self.ties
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
        return self.sets.events * (design - means) - self.risk * expected

    def _running(self, values: Array, reverse: bool = False) -> Array:
        return decaying_sum(values, self._kept, reverse)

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
        whole = self._from_ties(values, self._running(values, reverse=True))
        if self._gone is None:
            return whole
        return whole - self._over_ties(values * self._gone if spared is None else spared)

    def _from_ties(self, values: Array, running: Array) -> Array:
        """Sums of `values` from the first row of each tie, given those from each row."""
        return running if self.ties is None else take(running, self.ties.first)

    def _levels(self, predictor: Array) -> tuple[Array, Array]:
        """The log of each row's unit of risk, and what a sum keeps from the row before."""
        sets = self.sets
        starts = jnp.arange(len(predictor)) == 0 if sets.starts is None else sets.starts

        def rescaled() -> tuple[Array, Array]:
            level = running_max(self._present(predictor), starts)
            level = level if sets.ties is None else take(level, sets.ties.last)
            return level, jnp.where(starts, 0.0, jnp.exp(jnp.roll(level, 1) - level))

        return lax.cond(self._plain, lambda: (jnp.zeros_like(predictor), 1.0 - starts), rescaled)

    def _present(self, predictor: Array) -> Array:
        people = self.sets.people
        return predictor if people is None else jnp.where(people > 0, predictor, _LOWEST)


class EnteringRisks(Risks):
    """Risk sets from which each row is taken out again, on the way back past its entry.

    Sums are kept to twice the precision, so the rows that are taken out leave no rounding error
    behind. The likelihood is NaN where even that would not do.
    """

    def __init__(self, sets: RiskSets, predictor: Array) -> None:
        super().__init__(sets, predictor)
        lost = self.denominator < _SMALLEST * self.risk.sum()
        self.denominator = jnp.where(lost & (sets.events > 0), jnp.nan, self.denominator)

    def log_likelihood(self) -> Array:
        return super().log_likelihood() + 0 * self.denominator.sum()

    def _levels(self, predictor: Array) -> tuple[Array, Array]:
        ones = jnp.ones_like(predictor)
        return self._present(predictor).max() * ones, ones

    def _running(self, values: Array, reverse: bool = False) -> Array:
        """A stratum's rows are all taken out by its end, so the sums need no fresh start."""
        parts, ends = _split(values), self.sets.before_entry
        assert ends is not None
        if reverse:
            sums = decaying_sum(parts, self._kept, True)
            parts = sums - jnp.take(sums, ends, axis=-1, mode="fill", fill_value=0.0)
        else:
            parts = decaying_sum(parts.T.at[ends].add(-parts.T, mode="drop").T, self._kept)
        return (parts[: len(parts) // 2] + parts[len(parts) // 2 :]).reshape(values.shape)

    def _from_ties(self, values: Array, running: Array) -> Array:
        """Tied rows have entries of their own, so each adds the earlier part of its tie itself."""
        if self.ties is None:
            return running
        return running + running_sum(values, jnp.arange(len(self.risk)) == self.ties.first) - values


def risks(sets: RiskSets, predictor: Array) -> Risks:
    """The risk sets at one value of the predictor."""
    return (Risks if sets.before_entry is None else EnteringRisks)(sets, predictor)


def _split(values: Array) -> Array:
    """(2k, n) leading parts, of which every sum is exact, over the remainders."""
    values = jnp.atleast_2d(values)
    fixed = lax.stop_gradient(values)
    total = jnp.maximum(jnp.abs(fixed).sum(axis=1, keepdims=True), _LEAST_TOTAL)
    power = lax.bitcast_convert_type(total, jnp.int64) >> 52
    grain = lax.bitcast_convert_type((power - 50) << 52, jnp.float64)
    leading = jnp.rint(fixed / grain) * grain
    return jnp.concatenate([leading, values - leading])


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
        spread = sets.hazard_events * (-curvature - rho - rho**2)
        return cls(whole, whole * share, jnp.log(whole) + value, gone, spread)

    def contrast(self, whole: Array, tied: Array | None) -> Array:
        """From sums of the columns times the risks."""
        assert tied is not None
        return whole / self.whole - tied / self.tied
