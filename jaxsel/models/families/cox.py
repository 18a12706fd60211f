"""Cox's proportional hazards model, with strata and Efron's or Breslow's handling of ties."""

from typing import Any, ClassVar, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxsel.errors import require_known
from jaxsel.models.concordance import concordance
from jaxsel.models.data import Data, weighted, with_offset
from jaxsel.models.families.base import Family, PathEnd
from jaxsel.models.families.curves import OwnCurves
from jaxsel.models.families.risk_sets import RiskSets, TiedEvents, risks
from jaxsel.models.ordering import (
    group_bounds,
    group_starts,
    running_sum,
    sort_order,
    take,
    unsorted,
)
from jaxsel.models.pattern import Pattern
from jaxsel.pytrees import Values, record

Ties = Literal["efron", "breslow"]


@record
class Weibull:
    """Event times with the cumulative hazard ``rate * exp(predictor) * t**shape``.

    Each person is followed for a time that is uniform on `follow_up`, or until the event. That
    starts at 0, or else at a time that is uniform on `entry` and that the person has lived to see.
    """

    shape: Values = 1.0
    rate: Values = 1.0
    follow_up: tuple[Values, Values] | None = None
    entry: tuple[Values, Values] | None = None

    name: ClassVar[str] = "weibull"
    draws: ClassVar[tuple[str, ...]] = ("y", "time")
    binary: ClassVar[bool] = True
    by_person: ClassVar[bool] = True

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, Array, dict[str, Array]]:
        event_key, end_key = jax.random.split(key)
        exposure = jax.random.exponential(event_key, predictor.shape, jnp.float64)
        log_time = (jnp.log(exposure / self.rate) - predictor) / self.shape
        time, end, roles = jnp.exp(log_time), self.end_of_follow_up(end_key, len(predictor)), {}
        if self.entry is not None:
            own = jax.random.fold_in(key, 2)
            entry = jax.random.uniform(own, predictor.shape, jnp.float64, *self.entry)
            power = jnp.logaddexp(self.shape * log_time, self.shape * jnp.log(entry))
            time = jnp.maximum(jnp.exp(power / self.shape), jnp.nextafter(entry, jnp.inf))
            end, roles = entry + end, {"entry": entry}
        return (time <= end).astype(float), jnp.minimum(time, end), roles

    def end_of_follow_up(self, key: Array, size: int) -> Array:
        """Each person's censoring time."""
        if self.follow_up is None:
            return jnp.full(size, jnp.inf)
        return jax.random.uniform(key, (size,), jnp.float64, *self.follow_up)


class Sorted(NamedTuple):
    """The risk sets, and the row of the data that each of their rows is."""

    sets: RiskSets
    order: Array


class Cox(Family):
    """The partial likelihood, in time linear in n after one sort.

    Attributes
    ----------
    ties
        Only exactly equal times are tied. ``"none"`` promises that no two events of a stratum
        share a time, in which case the two methods agree and their bookkeeping is skipped.
    repeated
        False promises that no frequency is above 1.
    """

    name = "cox"
    title = "Cox regression"
    ratio = "hazard_ratio"
    has_intercept = False
    binary = True
    needs = ("time",)
    optional = ("strata", "weights", "entry", "offset")
    distribution = Weibull
    path_end = PathEnd(lag=4, gain=1e-3, share=0.99)

    ties: Ties | Literal["none"] = "efron"
    repeated: bool = True

    def __init__(self, ties: Ties | Literal["none"] = "efron") -> None:
        self.ties = ties

    def with_ties(self, ties: str) -> "Cox":
        require_known("ties", ties, get_args(Ties))
        return self.changed(ties=ties)

    def adapted(self, pattern: Pattern) -> "Cox":
        return self.changed(ties=self.ties if pattern.tied else "none", repeated=pattern.repeated)

    def imitate(self, data: Data, predictor: np.ndarray, width: int) -> dict[str, Any]:
        return {"distribution": OwnCurves.of(data, predictor)}

    def prepare(self, design: Array, data: Data) -> tuple[Array, Sorted]:
        events = weighted(data.y, data.weights)
        # The bits of a non-negative double sort as it does, and its sign bit is spare.
        time = lax.bitcast_convert_type(data.time, jnp.uint64)
        keys = [~(time << 1 | (events <= 0))]
        if data.strata is not None:
            keys.insert(0, data.strata)
        order = sort_order(keys)
        keys, events = [take(key, order) for key in keys], take(events, order)
        people, offset, entry, worth = jax.tree.map(
            lambda values: take(values, order), (data.weights, data.offset, data.entry, data.worth)
        )
        rows = jnp.arange(len(order))
        starts = None if data.strata is None else group_starts(keys[:1])
        counted = worth is not None or (self.repeated and people is not None)
        ties, pooled = None, events if counted else None
        if self.ties != "none":
            tie = group_starts(keys)
            first, last = group_bounds(tie)
            ties = TiedEvents(first, last)
            copies = events if worth is None else jnp.rint(events / worth)
            if self.ties == "efron" and worth is not None:
                weight, count = take(running_sum(jnp.stack([events, copies]), tie), last)
                pooled = copies * weight / jnp.maximum(count, 1.0)
            if self.ties == "efron" and self.repeated and people is not None:
                ties = ties._replace(total=take(running_sum(copies, tie), last))
            elif self.ties == "efron":
                ties = ties._replace(gone=(events > 0) * (rows - first) / (last - first + 1.0))
        before = None if entry is None else _before_entry(take(data.time, order), entry, starts)
        sets = RiskSets(events, people, starts, ties, offset, before, pooled)
        return take(design, order), Sorted(sets, order)

    def varies(self, outcome: Sorted) -> Array:
        return (outcome.sets.events > 0).any()

    def log_likelihood(self, outcome: Sorted, predictor: Array) -> Array:
        return risks(outcome.sets, predictor).log_likelihood()

    def evaluate(self, outcome: Sorted, predictor: Array) -> tuple[Array, Array]:
        found = risks(outcome.sets, predictor)
        return found.log_likelihood(), outcome.sets.events - found.expected()

    def information(self, design: Array, outcome: Sorted, predictor: Array) -> tuple[Array, Array]:
        return risks(outcome.sets, predictor).information(design)

    def sway(self, change: Array) -> Array:
        return jnp.ptp(change)

    def saturated(self, outcome: Sorted) -> Array:
        events, ties = outcome.sets.events, outcome.sets.ties
        if ties is None:
            return jnp.zeros(())
        tied = take(running_sum(events, jnp.arange(len(events)) == ties.first), ties.last)
        tied = jnp.maximum(tied, 1.0)
        return -events @ (gammaln(tied + 1) / tied if self.ties == "efron" else jnp.log(tied))

    def scores(self, design: Array, outcome: Sorted, coef: Array) -> Array:
        return unsorted(risks(outcome.sets, coef @ design).scores(design), outcome.order)

    def outcome_columns(self, data: Data) -> list[Array]:
        """The Nelson-Aalen hazard takes the place of the times (White and Royston, 2009)."""
        zeros = jnp.zeros(len(data.y))
        _, outcome = Cox("breslow").prepare(zeros[None], data.weighed())
        expected = risks(outcome.sets, zeros).expected()
        people = 1.0 if (sets := outcome.sets).people is None else sets.people + (sets.people == 0)
        others = super().outcome_columns(data._replace(time=None))
        return [*others, unsorted(expected / people, outcome.order)]

    def hazards(self, outcome: Sorted, predictor: Array) -> Array:
        return unsorted(risks(outcome.sets, predictor).hazards(), outcome.order)

    def with_events_scaled(self, outcome: Sorted, factor: Array) -> Sorted:
        sets, factor = outcome.sets, take(factor, outcome.order)
        events, pooled = jax.tree.map(lambda values: values * factor, (sets.events, sets.pooled))
        return outcome._replace(sets=sets._replace(events=events, pooled=pooled))

    def measures(self, predictor: Array, data: Data) -> dict[str, Array]:
        return {"concordance": concordance(with_offset(predictor, data.offset), data)}


def _before_entry(time: Array, entry: Array, starts: Array | None) -> Array:
    """For each sorted row, the first of its stratum whose time is not above the row's entry."""
    rows = jnp.arange(len(time), dtype=jnp.int32)
    last, bits = rows[-1] if starts is None else group_bounds(starts)[1], len(time).bit_length()

    def leap(level: Array, reached: Array) -> Array:
        further = reached + (1 << (bits - 1 - level)).astype(jnp.int32)
        return jnp.where((further <= last) & (take(time, further) > entry), further, reached)

    return lax.fori_loop(0, bits, leap, rows) + 1
