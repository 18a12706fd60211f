"""A baseline hazard, and its value for new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxsel.data.variables import Variable
from jaxsel.errors import DataError


class Steps(NamedTuple):
    """One stratum's cumulative hazard at its event times, and the end of its follow-up."""

    times: np.ndarray
    hazard: np.ndarray
    end: float

    def at(self, time: np.ndarray) -> np.ndarray:
        """The cumulative hazard by each `time`."""
        return np.append(0.0, self.hazard)[np.searchsorted(self.times, time, "right")]


@dataclass(frozen=True)
class Baseline:
    """The hazard of a row whose linear predictor is `centre`.

    `curves` are found by the position of a stratum's level in each of the `strata`.
    """

    centre: float
    strata: tuple[Variable, ...]
    curves: Mapping[tuple[int, ...], Steps]

    def name(self, key: Sequence[int]) -> str:
        """Of a stratum."""
        pairs = zip(self.strata, key, strict=True)
        return ", ".join(f"{one.name} = {(one.levels or ())[j]}" for one, j in pairs)

    def table(self) -> pd.DataFrame:
        """``time``, ``cumulative_hazard`` and ``survival``, after any ``stratum``."""
        table = pd.concat(
            pd.DataFrame({"stratum": self.name(key), "time": times, "cumulative_hazard": hazard})
            for key, (times, hazard, _) in self.curves.items()
        ).reset_index(drop=True)
        table["survival"] = np.exp(-table["cumulative_hazard"])
        return table if self.strata else table.drop(columns="stratum")

    def at(self, time: np.ndarray, strata: Sequence[np.ndarray]) -> np.ndarray:
        """(n,) the cumulative hazard by each row's time. Missing where that or its stratum is."""
        hazard, rows = (
            np.full(len(time), np.nan),
            pd.DataFrame(dict(enumerate([0 * time, *strata]))),
        )
        columns = [one.name for one in self.strata]
        for label, own in rows.groupby(list(rows.columns)).indices.items():
            key = tuple(map(int, np.atleast_1d(label)[1:]))
            if key not in self.curves:
                message = f"The model has no stratum {self.name(key)}."
                raise DataError(message, "unknown_level", columns)
            end = self.curves[key].end
            if (latest := time[own].max()) > end:
                where = f" for {self.name(key)}" if key else ""
                raise DataError(
                    f"The model's follow-up ended at {end:g}{where}, "
                    f"so it has no risk by {latest:g}. Times are in the units of its data.",
                    "beyond_follow_up",
                    columns,
                )
            hazard[own] = self.curves[key].at(time[own])
        return hazard
