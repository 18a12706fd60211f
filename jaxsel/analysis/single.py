"""Fit or select in one data set."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from jaxsel.analysis.arrays import select_each
from jaxsel.analysis.batch_result import BatchResult
from jaxsel.analysis.bayes import Posterior
from jaxsel.analysis.history import steps_table
from jaxsel.analysis.jobs import Description
from jaxsel.analysis.result import Analysis
from jaxsel.analysis.tables import coefficient_table, describe, posterior_table, term_table
from jaxsel.batch.executor import in_order
from jaxsel.batch.jobs import check_fits
from jaxsel.data.dataset import Dataset, Source, load_dataset
from jaxsel.data.notices import Notice, listing
from jaxsel.errors import DataError, require
from jaxsel.options import AnalysisOptions, takes_options
from jaxsel.selection import SSVS, Backward, Full, Method
from jaxsel.selection.driver import Stop
from jaxsel.status import Status


@dataclass(frozen=True, repr=False)
class Result(Analysis):
    """A fitted or selected model.

    Attributes
    ----------
    selected
        The names of the selected terms, in the order given.
    table
        By column of the model: ``coef``, ``se``, ``p``, ``lower`` and ``upper``; ``odds_ratio``
        or ``hazard_ratio`` with ``ratio_lower`` and ``ratio_upper``; and after selection the full
        model's values too, as ``full_coef`` and so on. SSVS gives every column's posterior mean,
        SD and credible interval, averaged over models.
    full
        The same for the full model, if it can be fitted.
    term_tests
        The test of each whole term in the model.
    steps, screening, stop
        What the search did, purposeful selection's first tests, and why the search ended.
    posterior
        For SSVS: inclusion probabilities, Bayes factors, models, diagnostics and draws.
    """

    method: Method
    level: float
    status: Status
    selected: list[str]
    table: pd.DataFrame
    full: pd.DataFrame | None
    term_tests: pd.DataFrame | None
    log_likelihood: float
    steps: pd.DataFrame
    screening: pd.DataFrame | None = None
    stop: str | None = None
    posterior: Posterior | None = None

    @property
    def inclusion(self) -> pd.Series | None:
        """SSVS inclusion probabilities, by term."""
        return None if self.posterior is None else self.posterior.terms["inclusion"]

    @property
    def draws(self) -> dict[str, np.ndarray] | None:
        """SSVS draws of ``beta`` and ``gamma``, each chains x draws x p, in the data's units."""
        return None if self.posterior is None else self.posterior.draws

    def to_arviz(self) -> Any:
        """The SSVS draws as ArviZ holds them."""
        require(self.posterior, "Only SSVS has draws.")
        return self.posterior and self.posterior.to_arviz()


@takes_options
def fit(frame: Source, *, level: float = 0.95, **options: Unpack[AnalysisOptions]) -> Result:
    """Fit the full model. Takes the options of `select`, less `method` and `seed`."""
    return select_in(load_dataset(frame, **options), Full(), level)


@takes_options
def select(
    frame: Source,
    *,
    method: Method | None = None,
    level: float = 0.95,
    seed: int = 0,
    **options: Unpack[AnalysisOptions],
) -> Result:
    """Select a model for one data set.

    Parameters
    ----------
    frame
        A DataFrame, or the path of a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file.
    method
        Default: ``Backward()``.
    level, seed
        Of the intervals; for SSVS.

    Raises
    ------
    DataError
        If the data cannot be analysed. Its `cause` and `columns` say why and where.
    """
    return select_in(load_dataset(frame, **options), method or Backward(), level, seed)


def select_in(dataset: Dataset, method: Method, level: float = 0.95, seed: int = 0) -> Result:
    """`select`, for data that have been loaded."""
    require(0 < level < 1, f"`level` must lie strictly between 0 and 1, not {level}.")
    require(
        isinstance(method, Method), f"`method` must be such as jaxsel.Backward(), not {method!r}."
    )
    layout, model = dataset.layout, dataset.model
    check_fits(method, layout, model, dataset.n_used)
    if isinstance(method, Full):
        return _fixed(dataset, method, level)

    def search() -> BatchResult:
        hardware = dataset.hardware_for_one()
        hardware = replace(hardware, hasty=hardware.hasty and not method.random)
        return select_each(dataset.batch(), layout, model, method, hardware, seed, True)

    def fit_full() -> Description | None:
        possible = len(dataset.columns) < dataset.n_used
        return describe(dataset, Full().offered(layout), level) if possible else None

    found, full = in_order(lambda task: task(), [search, fit_full], dataset.hardware.workers)
    assert isinstance(found, BatchResult)
    assert not isinstance(full, BatchResult)
    status = Status(found.status[0])
    steps = found.steps(0)
    notices = _status_notices(dataset, status, found.separating[0], steps)
    selected = found.selected_terms[0]
    coef = np.append(found.intercept[: model.intercepts], found.coef[0])
    result: dict[str, Any] = {"term_tests": None, "log_likelihood": np.nan}
    if isinstance(method, SSVS):
        sd = np.append(found.intercept_se[: model.intercepts], found.se[0])
        draws = found.history.coef[0, : found.history.rows[0]]
        table = posterior_table(dataset, coef, sd, draws, level)
        table = table[_shown(dataset, method.offered(layout))]
        result["posterior"] = Posterior.of(found, method)
    else:
        final = describe(dataset, found.summary.get("fitted", found.selected_terms)[0], level)
        table = coefficient_table(dataset, final, level)
        if np.isnan(coef).any():
            table.loc[np.isnan(coef)] = np.nan
        table = table[_shown(dataset, selected) | np.isnan(coef)]
        result = {
            "term_tests": term_table(dataset, final),
            "log_likelihood": float(final.estimates.log_likelihood),
            "screening": screening if len(screening := found.screening(0)) else None,
            "stop": Stop(found.stop[0]).name.lower() if "stop" in found.summary else None,
        }
        notices.append(Notice("post_selection", _TOO_NARROW))

    full_table = None
    if full is not None and full.estimates.status < Status.SEPARATION:
        full_table = coefficient_table(dataset, full, level)
        table = table.join(full_table.add_prefix("full_"))
        if not isinstance(method, SSVS):
            coef = np.where(np.isnan(full.estimates.coef) & (coef == 0), np.nan, coef)
    else:
        why = (
            "It has too many terms." if full is None else Status(full.estimates.status).explanation
        )
        notices.append(Notice("no_full_model", f"The full model is not shown. {why}"))
    notices = [*dataset.notices, *_alias_notices(dataset, coef), *notices]
    names = [term for term, chosen in zip(layout.terms, selected, strict=True) if chosen]
    settings = {"method": method.name, **method.options(), "level": level}
    settings |= {"seed": seed} if method.random else {}
    return Result(
        dataset,
        notices,
        settings,
        method,
        level,
        status,
        names,
        table,
        full_table,
        steps=steps,
        **result,
    )


_TOO_NARROW = (
    "These intervals and p-values ignore the selection, so they are too narrow and too small. "
    "`stability` gives bootstrap intervals that allow for it."
)


def _fixed(dataset: Dataset, method: Full, level: float) -> Result:
    offered = method.offered(dataset.layout)
    fitted = describe(dataset, offered, level)
    status = Status(fitted.estimates.status)
    steps = steps_table(None, dataset.layout, dataset.model.intercepts)
    separating = fitted.estimates.separating[dataset.model.intercepts :]
    notices = _status_notices(dataset, status, separating, steps)
    table = coefficient_table(dataset, fitted, level)[_shown(dataset, offered)]
    tests = term_table(dataset, fitted)
    return Result(
        dataset,
        [*dataset.notices, *_alias_notices(dataset, fitted.estimates.coef), *notices],
        {"method": method.name, **method.options(), "level": level},
        method,
        level,
        status,
        list(tests.index),
        table,
        table if offered.all() else None,
        tests,
        float(fitted.estimates.log_likelihood),
        steps,
    )


def _shown(dataset: Dataset, included: np.ndarray) -> np.ndarray:
    by_column = included[dataset.layout.arrays.of_column]
    return np.pad(by_column, (dataset.model.intercepts, 0), constant_values=True)


def _alias_notices(dataset: Dataset, coef: np.ndarray) -> list[Notice]:
    absent = {name for n in dataset.notices if n.kind == "level_absent" for name in n.columns}
    lost = tuple(
        c
        for c, value in zip(dataset.columns, coef, strict=True)
        if np.isnan(value) and c not in absent
    )
    message = f"{listing(lost)}: constant, or a combination of other columns, and so not estimated."
    return [Notice("aliased", message, lost)] if lost else []


def _status_notices(
    dataset: Dataset, status: Status, separating: np.ndarray, steps: pd.DataFrame
) -> list[Notice]:
    """Raise for a status that leaves no result, and describe one that qualifies it."""
    if status <= Status.ALIASED:
        return []
    message = status.explanation
    columns: tuple[str, ...] = ()
    if status == Status.SEPARATION:
        columns = tuple(np.array(dataset.layout.columns, object)[separating])
        moves = steps[steps["action"].isin(["enter", "remove"])]
        path = ", ".join(f"{a} {t!r}" for a, t in zip(moves["action"], moves["term"], strict=True))
        message = f"The outcome is separated by {listing(columns)}, so no finite estimate exists."
        if dataset.model.keep_separated:
            message += " Their estimates and tests mean nothing, and may have steered selection."
        elif path:
            message += f" The search got there by: {path}."
        message += (
            " Use Firth's penalised fit (--firth, or firth=True), or drop or merge the columns."
        )
    elif status == Status.POOR_MIXING:
        message += " Check the diagnostics, and raise `draws` or `max_draws`."
    elif status == Status.CONSTANT_OUTCOME:
        columns = (dataset.settings["outcome"],)
    if not dataset.model.usable(status):
        error = DataError(message, status.cause, columns)
        error.steps = steps
        raise error
    return [Notice(status.cause, message, columns)]
