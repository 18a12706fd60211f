"""Measures that a scenario asks for: a user's own functions, and Hastie's by their names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsel.errors import StudyError, require, require_known
from jaxsel.models import Data, Layout
from jaxsel.study.covariates import Covariates
from jaxsel.study.outcomes import Outcome
from jaxsel.study.records import MEASURE, Records

_RISKS = ("relative_risk", "relative_test_error", "variance_explained")
_NAMED = (*_RISKS, "f1")


class Replicate(NamedTuple):
    """One method's result in one replicate, as a user's measure sees it.

    Attributes
    ----------
    selected
        By term.
    coef, se, lower, upper, effects
        By column; the last are the generating coefficients.
    data, test
        The sample, and the test sample if the scenario has `prediction`, as NumPy arrays.
    """

    selected: dict[str, bool]
    intercept: float
    coef: dict[str, float]
    se: dict[str, float]
    lower: dict[str, float]
    upper: dict[str, float]
    effects: dict[str, float]
    data: Data
    test: Data | None


@dataclass(frozen=True)
class OwnMeasures:
    """They are found on the host, from a method's records."""

    functions: dict[str, Callable[[Replicate], float]]
    named: tuple[str, ...]
    layout: Layout
    covariates: Covariates | None  # if a measure needs their covariance

    @classmethod
    def of(
        cls,
        wanted: Any,
        covariates: Covariates,
        layout: Layout,
        causes: list[str],
        outcome: Outcome,
    ) -> "OwnMeasures":
        """From a scenario's `measures`: functions by name, or names."""
        functions = (
            {name: f for name, f in wanted.items() if f} if isinstance(wanted, Mapping) else {}
        )
        named = tuple(name for name in wanted if name not in functions)
        for name in named:
            require_known("measure", name, _NAMED)
        if not set(named) & set(_RISKS):
            return cls(functions, named, layout, None)
        require(hasattr(outcome.draw, "sd"), "A risk needs a normal outcome.")
        require(set(causes) <= set(layout.columns), "A risk needs every cause among the terms.")
        covariates.covariance(list(layout.columns))
        return cls(functions, named, layout, covariates)

    @property
    def names(self) -> list[str]:
        """As in the records."""
        return [MEASURE + name for name in (*self.named, *self.functions)]

    def scorer(self, outcome: Any) -> Callable[[Records, np.ndarray, Data, Data | None], Records]:
        """Takes a method's records, the (replicates, p) effects, and the samples on the host."""
        columns, of_column = list(self.layout.columns), self.layout.arrays.of_column
        matrix = None if self.covariates is None else self.covariates.covariance(columns)

        def score(records: Records, effects: np.ndarray, data: Data, test: Data | None) -> Records:
            found, coef = {}, records["coef"][:, -len(columns) :]
            with np.errstate(all="ignore"):
                if matrix is not None:
                    risk, signal = (
                        ((b @ matrix) * b).sum(1) for b in (np.nan_to_num(coef) - effects, effects)
                    )
                    noise = outcome.sd**2
                    shares = risk / signal, 1 + risk / noise, 1 - (risk + noise) / (signal + noise)
                    found = dict(zip(_RISKS, shares, strict=True))
                chosen, true = records["selected"][:, of_column], effects != 0
                found["f1"] = 2 * (chosen & true).sum(1) / (chosen.sum(1) + true.sum(1))
            found = {name: found[name] for name in self.named}
            found |= {name: np.full(len(coef), np.nan) for name in self.functions}
            for r in np.flatnonzero(records["usable"]) if self.functions else ():
                one = self._replicate(records, effects, (data, test), int(r))
                for name, function in self.functions.items():
                    try:
                        found[name][r] = function(one)
                    except Exception as error:
                        raise StudyError(f"The measure {name!r} failed: {error!r}") from error
            return {MEASURE + name: values for name, values in found.items()}

        return score

    def _replicate(
        self, records: Records, effects: np.ndarray, samples: tuple, r: int
    ) -> Replicate:
        columns = self.layout.columns
        rows = [records[name][r, -len(columns) :] for name in ("coef", "se", "lower", "upper")]
        coef, se, lower, upper, truth = (
            dict(zip(columns, row.tolist(), strict=True)) for row in (*rows, effects[r])
        )
        selected = dict(zip(self.layout.terms, records["selected"][r].tolist(), strict=True))
        intercept = float(records["coef"][r, : -len(columns)].sum())
        data, test = jax.tree.map(lambda values: values[r], samples)
        return Replicate(selected, intercept, coef, se, lower, upper, truth, data, test)
