"""The result of a batch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxsel.analysis.history import draws_of, steps_table
from jaxsel.analysis.intervals import Intervals, intervals
from jaxsel.batch.jobs import Select
from jaxsel.errors import InputError, require
from jaxsel.models import Estimates, Inference, Layout, Model
from jaxsel.selection import Selection
from jaxsel.selection.ssvs.draws import Draws
from jaxsel.status import Status

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class BatchResult:
    """NumPy arrays with one row for each replicate.

    A column that is not selected has coefficient 0 and a missing standard error. Both are missing
    for an aliased column, and throughout a replicate that is not `usable`. SSVS reports posterior
    means and SDs for every column. A method with no standard errors has none.

    Attributes
    ----------
    coef, se, selected : (replicates, p)
    lower, upper : (replicates, p)
        The intervals that `select` reports, if the call was given a `level`.
    selected_terms : (replicates, terms)
    intercept, intercept_se : (replicates,)
        0 and missing if the model has no intercept.
    log_likelihood : (replicates,)
        Penalised if ``firth=True``; missing for SSVS.
    status : (replicates,)
        Codes of `jaxsel.Status`, where 0 is OK.
    usable : (replicates,)
        Whether the replicate has a result. Take rates over these only.
    separating : (replicates, p)
        Under separation, the columns whose estimates are infinite.
    summary
        Arrays that are particular to the method, which are attributes too: ``stop`` for a search;
        ``inclusion``, ``inclusion_mcse`` and other diagnostics for SSVS.
    """

    coef: np.ndarray
    se: np.ndarray
    selected: np.ndarray
    selected_terms: np.ndarray
    intercept: np.ndarray
    intercept_se: np.ndarray
    log_likelihood: np.ndarray
    status: np.ndarray
    usable: np.ndarray
    separating: np.ndarray
    summary: dict[str, np.ndarray]
    layout: Layout
    model: Model
    history: Any
    estimates: Estimates  # as the method gave them, with the intercept first
    level: float | None
    kept: bool  # whether any history was asked for

    @classmethod
    def of(
        cls, stacked: Selection, layout: Layout, job: Select, level: float | None
    ) -> "BatchResult":
        """Split the intercept from the covariates."""
        model = job.model
        coef, se, log_likelihood, status, separating, *_ = stacked.estimates
        first, usable = model.intercepts, np.asarray(model.usable(status))
        missing = np.full(len(status), np.nan)
        return cls(
            coef[:, first:],
            se[:, first:],
            np.asarray(stacked.selected[:, layout.arrays.of_column] & ~np.isnan(coef[:, first:])),
            stacked.selected,
            coef[:, 0] if first else np.where(usable, 0.0, missing),
            se[:, 0] if first else missing,
            log_likelihood,
            status,
            usable,
            separating[:, first:],
            stacked.summary,
            layout,
            model,
            stacked.history,
            stacked.estimates,
            level,
            job.history,
        )

    @property
    def lower(self) -> np.ndarray:
        return self._intervals().lower[:, self.model.intercepts :]

    @property
    def upper(self) -> np.ndarray:
        return self._intervals().upper[:, self.model.intercepts :]

    @property
    def inference(self) -> np.ndarray:
        """(replicates,) "wald", "profile", "posterior", "given" by a selector, or "none"."""
        return np.array([kind.name.lower() for kind in Inference])[self.estimates.inference]

    def _intervals(self) -> Intervals:
        if self.level is None:
            raise InputError("Intervals are found only when the call is given a `level`.")
        return intervals(self.estimates, self.level)

    def __getattr__(self, name: str) -> np.ndarray:
        try:
            return self.__dict__["summary"][name]
        except KeyError:
            raise AttributeError(f"This result has no {name!r}.") from None

    def __repr__(self) -> str:
        replicates, columns = self.coef.shape
        return f"BatchResult({replicates} replicates, {columns} columns, {self.status_counts()})"

    def status_counts(self) -> dict[str, int]:
        """The number of replicates by cause."""
        counts = enumerate(np.bincount(self.status))
        return {Status(code).cause: int(count) for code, count in counts if count}

    def steps(self, replicate: int = 0) -> "pd.DataFrame":
        """What the search did in one replicate."""
        return steps_table(self._history(replicate), self.layout, self.model.intercepts)

    def screening(self, replicate: int = 0) -> "pd.DataFrame":
        """The first, univariable, tests of purposeful selection in one replicate."""
        return steps_table(
            self._history(replicate), self.layout, self.model.intercepts, screen=True
        )

    def samples(self, replicate: int = 0) -> dict[str, np.ndarray]:
        """The SSVS draws of one replicate: ``beta`` and ``gamma``, each chains x draws x p."""
        draws = self._history(replicate)
        require(isinstance(draws, Draws), "Only SSVS has draws.")
        return draws_of(draws, self.model.intercepts)

    def _history(self, replicate: int) -> Any:
        require(self.kept, "Steps and draws are kept only with `history=True`.")
        return jax.tree.map(lambda values: values[replicate], self.history)
