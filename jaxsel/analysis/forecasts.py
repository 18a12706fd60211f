"""Predictions beside what happened, under any weights of the rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jaxsel.analysis.kaplan_meier import KaplanMeier


@dataclass(frozen=True)
class Forecast:
    """(n,) outcomes that were seen in full, and their expected values."""

    y: np.ndarray
    predicted: np.ndarray

    #: What is predicted, for an axis.
    what: ClassVar[str] = "mean"

    def observed(self, weights: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
        """What the mean prediction of these `rows` should have been."""
        return _mean(self.y[rows], weights[rows])

    def measures(self, weights: np.ndarray) -> dict[str, float]:
        """Those that the family does not give."""
        return {"observed": self.observed(weights), "predicted": _mean(self.predicted, weights)}


@dataclass(frozen=True)
class EventsForecast(Forecast):
    """Events, and the number expected in each row's own time at risk."""

    what: ClassVar[str] = "events for each row"

    def measures(self, weights: np.ndarray) -> dict[str, float]:
        return _log_ratio(self.y, self.predicted, weights) | super().measures(weights)


@dataclass(frozen=True)
class RiskForecast(Forecast):
    """Risks by a horizon, at which follow-up has been cut. `expected` is as in `EventsForecast`."""

    time: np.ndarray
    horizon: float
    expected: np.ndarray

    what: ClassVar[str] = "risk"

    def observed(self, weights: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
        """Kaplan and Meier's, unless the last of the rows was censored before the horizon."""
        time, weights = self.time[rows], weights[rows]
        free = float(KaplanMeier.of(time, self.y[rows], weights).at(self.horizon))
        return 1 - free if free < 1e-12 or weights[time == self.horizon].any() else np.nan

    def measures(self, weights: np.ndarray) -> dict[str, float]:
        """Brier's score weighs each row whose fate is known by the inverse chance of that."""
        followed = KaplanMeier.of(self.time, 1 - self.y, weights, first=self.y).before(self.time)
        known = ((self.y > 0) | (self.time == self.horizon)) & (weights > 0)
        errors = (self.y - self.predicted)[known] ** 2 / followed[known]
        brier = {"brier": float(errors @ weights[known] / weights.sum())}
        return _log_ratio(self.y, self.expected, weights) | brier | super().measures(weights)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(values @ weights / weights.sum()) if weights.any() else np.nan


def _log_ratio(y: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """The intercept of a Poisson model of the events, with those expected as its exposure."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return {"calibration_intercept": float(np.log((y @ weights) / (expected @ weights)))}
