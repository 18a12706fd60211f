"""What it takes to apply a fitted model to new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxsel.analysis.baseline import Baseline
from jaxsel.backend import own_settings
from jaxsel.data.notices import listing
from jaxsel.data.outcome import read_time
from jaxsel.data.recipe import Recipe
from jaxsel.data.table import Table
from jaxsel.data.variables import Variable
from jaxsel.errors import DataError, require
from jaxsel.models import Family

#: These describe how a sample was drawn, so other data need not have them.
OF_THE_SAMPLE = ("entry", "weights", "sampling_weights", "cluster")
#: The options of an analysis that a fitted model remembers.
ROLE_OPTIONS = ("outcome", "event", "time", "ties", "strata", "offset", "exposure", *OF_THE_SAMPLE)

#: One for all rows, or the name of a column.
Time: TypeAlias = float | str


@dataclass(frozen=True, repr=False)
class Equation:
    """A recipe with coefficients.

    Attributes
    ----------
    coef
        By column of the recipe.
    roles
        The options that named the outcome and the other roles of columns.
    baseline
        For a model of survival.
    """

    family: Family
    recipe: Recipe
    intercept: float
    coef: pd.Series
    roles: Mapping[str, Any]
    baseline: Baseline | None

    def terms_of(self, table: Table) -> np.ndarray:
        """(n,) the linear predictor without any offset. Missing in an incomplete row."""
        return self.recipe.apply(table).to_numpy() @ self.coef.to_numpy() + self.intercept

    def predictor_of(self, table: Table) -> np.ndarray:
        """(n,) with the offset, but for one unit of any exposure."""
        if (offset := self.roles.get("offset")) is None:
            return self.terms_of(table)
        return self.terms_of(table) + self.recipe.read(table, Variable(offset, np.empty(0))).values

    def mean(self, predictor: np.ndarray) -> np.ndarray | None:
        """The probability, mean or rate, where the family has one."""
        with own_settings():
            mean = self.family.mean(jnp.asarray(predictor))
            return None if mean is None else np.array(mean)

    def strata_of(self, table: Table) -> list[np.ndarray]:
        """Each row's level in each column of the baseline's strata."""
        strata = self.baseline.strata if self.baseline else ()
        return [self.recipe.read(table, like).values for like in strata]

    def events(
        self,
        predictor: np.ndarray,
        strata: Sequence[np.ndarray],
        time: np.ndarray,
        start: np.ndarray | None = None,
    ) -> np.ndarray:
        """(n,) the cumulative hazard over start < t <= time."""
        assert self.baseline is not None
        hazard = self.baseline.at(time, strata)
        if start is not None:
            if (late := start > time).any():
                pair = listing([start[late][0], time[late][0]])
                raise DataError(f"A `start` is after its `time`: {pair}.", "invalid_time")
            hazard = hazard - self.baseline.at(start, strata)
        with np.errstate(over="ignore", divide="ignore"):
            return np.exp(np.log(hazard) + predictor - self.baseline.centre)


def read_times(table: Table, name: str, time: Time) -> np.ndarray:
    """(n,) the value of the option `name` in each row."""
    if isinstance(time, str):
        return read_time(table, table.name(time))
    require(
        isinstance(time, Real) and 0 <= time < np.inf,
        f"`{name}` must be a number that is not negative, or a column, not {time!r}.",
    )
    return np.full(len(table.frame), float(time))
