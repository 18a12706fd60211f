"""The result of a batch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxsel.analysis.history import draws_of, steps_table
from jaxsel.errors import require
from jaxsel.models import Layout, Model
from jaxsel.selection import Selection
from jaxsel.status import Status

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class BatchResult:
    """NumPy arrays with one row for each replicate.

    A column that is not selected has coefficient 0 and a missing standard error. Both are missing
    for an aliased column, and throughout a replicate that is not `usable`. SSVS reports posterior
    means and SDs for every column.

    Attributes
    ----------
    coef, se, selected : (replicates, p)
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

    @classmethod
    def of(cls, stacked: Selection, layout: Layout, model: Model) -> "BatchResult":
        """Split the intercept from the covariates."""
        coef, se, log_likelihood, status, separating = stacked.estimates
        offset, usable = model.intercepts, np.asarray(model.usable(status))
        missing = np.full(len(status), np.nan)
        return cls(
            coef[:, offset:],
            se[:, offset:],
            np.asarray(stacked.selected[:, layout.arrays.of_column] & ~np.isnan(coef[:, offset:])),
            stacked.selected,
            coef[:, 0] if offset else np.where(usable, 0.0, missing),
            se[:, 0] if offset else missing,
            log_likelihood,
            status,
            usable,
            separating[:, offset:],
            stacked.summary,
            layout,
            model,
            stacked.history,
        )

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
        require("inclusion" in self.summary, "Only SSVS has draws.")
        return draws_of(self._history(replicate), self.model.intercepts)

    def _history(self, replicate: int) -> Any:
        kept = self.history is not None or not self.summary
        require(kept, "Steps and draws are kept only with `history=True`.")
        return jax.tree.map(lambda values: values[replicate], self.history)
