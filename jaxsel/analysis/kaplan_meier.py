"""The share of people with no event yet."""

from typing import NamedTuple

import numpy as np


class KaplanMeier(NamedTuple):
    """A step function, which is 1 before the first of `times`."""

    times: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(
        cls,
        time: np.ndarray,
        event: np.ndarray,
        weights: np.ndarray,
        entry: np.ndarray | None = None,
        first: np.ndarray | None = None,
    ) -> "KaplanMeier":
        """Rows are at risk for entry < t <= time. Those marked `first` leave just before that."""
        times, place = np.unique(time, return_inverse=True)

        def total(places: np.ndarray, values: np.ndarray) -> np.ndarray:
            return np.bincount(places, values, len(times) + 1)

        at_risk = total(place, weights)[::-1].cumsum()[::-1]
        if entry is not None:
            late = total(np.searchsorted(times, entry, "right"), weights)[::-1].cumsum()[::-1]
            at_risk[:-1] -= late[1:]
        if first is not None:
            at_risk -= total(place, weights * first)
        events = total(place, weights * event)
        hazard = np.divide(events, at_risk, out=np.zeros(len(events)), where=events > 0)
        return cls(times, np.append(1.0, np.cumprod(1 - hazard.clip(max=1)[:-1])))

    def at(self, time: np.ndarray | float) -> np.ndarray:
        """After any events at `time`."""
        return self.shares[np.searchsorted(self.times, time, "right")]

    def before(self, time: np.ndarray | float) -> np.ndarray:
        """Just before `time`."""
        return self.shares[np.searchsorted(self.times, time, "left")]
