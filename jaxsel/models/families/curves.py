"""Event and censoring times drawn from a data set's own curves."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.models.data import Data
from jaxsel.pytrees import Values, record

_BEYOND = 1 - 2.0**-20


class Steps(NamedTuple):
    """The cumulative hazards of all strata, as one sorted table."""

    keys: Values  # the stratum, plus H / (1 + H)
    times: Values

    @classmethod
    def of(cls, data: Data, counted: np.ndarray, risk: np.ndarray, censoring: bool) -> "Steps":
        """Breslow's estimate for the `counted` rows or, for `censoring`, Kaplan and Meier's.

        Past a stratum's last time there are no more events, and everyone is censored.
        """
        strata = np.zeros(len(risk), int) if data.strata is None else data.strata
        order = np.lexsort([data.time, strata])
        keys, times = [], []
        for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
            distinct, first = np.unique(data.time[rows], return_index=True)
            counts = np.add.reduceat(counted[rows], first)
            at_risk = risk[rows][::-1].cumsum()[::-1][first]
            if censoring:  # which comes after the events of the same time
                left = at_risk - np.add.reduceat(risk[rows] - counted[rows], first)
                hazard = -np.log1p(-np.minimum(counts / np.maximum(left, 1), _BEYOND))
            else:
                hazard = counts / at_risk
            total = hazard.cumsum()[counts > 0]
            keys += [strata[rows[0]] + np.append(np.minimum(total / (1 + total), _BEYOND), _BEYOND)]
            times += [np.append(distinct[counts > 0], distinct[-1] if censoring else np.inf)]
        return cls(np.concatenate(keys), np.concatenate(times))

    def reach(self, hazard: Array, strata: Array | int) -> Array:
        """When each person's cumulative hazard reaches `hazard`."""
        keys = strata + jnp.clip(1 / (1 + 1 / hazard), 2.0**-40, _BEYOND)
        return jnp.asarray(self.times)[jnp.searchsorted(self.keys, keys)]


@record
class OwnCurves:
    """Proportional hazards over a data set's baseline hazard, with its own censoring."""

    events: Steps
    ends: Steps

    name: ClassVar[str] = "own curves"
    draws: ClassVar[tuple[str, ...]] = ("y", "time")
    binary: ClassVar[bool] = True

    @classmethod
    def of(cls, data: Data, predictor: np.ndarray) -> "OwnCurves":
        """For the model that gives the rows of `data` this `predictor`."""
        rows = data.counts()
        events = Steps.of(data, rows * data.y, rows * np.exp(predictor), censoring=False)
        return cls(events, Steps.of(data, rows * (1 - data.y), rows, censoring=True))

    def __call__(
        self, key: Array, predictor: Array, strata: Array | int = 0
    ) -> tuple[Array, Array]:
        exposure = jax.random.exponential(key, (2, len(predictor)), jnp.float64)
        time = self.events.reach(exposure[0] * jnp.exp(-predictor), strata)
        end = self.ends.reach(exposure[1], strata)
        return (time <= end).astype(float), jnp.minimum(time, end)
