"""Fit or select in one data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from typing import Any, Unpack

import numpy as np
import pandas as pd

from jaxsel.analysis.accounts import account
from jaxsel.analysis.alone import Search, select_alone
from jaxsel.analysis.bayes import PosteriorTables
from jaxsel.analysis.contrasts import Fitted
from jaxsel.analysis.diagnosis import alias_notices, status_notices
from jaxsel.analysis.effects import Effects, checked_units
from jaxsel.analysis.equation import Time
from jaxsel.analysis.history import steps_table
from jaxsel.analysis.prediction import FittedModel
from jaxsel.analysis.result import Analysis
from jaxsel.analysis.survival import Survival, drift_notices
from jaxsel.analysis.tables import coefficient_table, term_table
from jaxsel.analysis.validation import Validation
from jaxsel.batch.executor import in_order
from jaxsel.batch.limits import check_fits
from jaxsel.batch.tasks import Task
from jaxsel.data.dataset import Dataset, Source, load_dataset
from jaxsel.data.notices import Notice
from jaxsel.errors import require
from jaxsel.models import Inference
from jaxsel.options import AnalysisOptions, takes_options
from jaxsel.selection import Backward, Full, Method, Selection
from jaxsel.status import WITH_ESTIMATES, Status


@dataclass(frozen=True, repr=False)
class Result(Analysis):
    """A fitted or selected model.

    Attributes
    ----------
    selected
        The names of the selected terms, in the order given.
    table
        By column of the model: ``coef``, ``se``, ``p``, ``lower`` and ``upper``; ``odds_ratio``,
        ``hazard_ratio`` or ``rate_ratio`` with ``ratio_lower`` and ``ratio_upper``; and after
        selection the full model's values too, as ``full_coef`` and so on. SSVS gives every
        column's posterior mean, SD and credible interval, averaged over models.
    full
        The same for the full model, if it can be fitted.
    centred, full_centred
        The same again, but a term inside an interaction has its effect at a stated value of its
        partners, not at zero.
    inference
        Where the intervals come from: ``"wald"``, ``"profile"``, ``"posterior"``, ``"given"`` by
        a user's selector, or ``"none"``.
    details
        What is particular to the method, such as whether a user's selector was ``refitted``.
    term_tests
        The test of each whole term in the model.
    steps, screening, stop
        What the search did, purposeful selection's first tests, and why the search ended.
    posterior
        For SSVS: inclusion probabilities, Bayes factors, models, diagnostics and draws.
    penalty, path, tuning
        For a penalised method: the penalty; the coefficients at each penalty on the path; and for
        each the number of ``terms``, the ``deviance_explained``, and the criterion's ``score``.
    by_size
        For best subset: the ``terms`` of the best model of each size, and its ``score``.
    """

    method: Method
    level: float
    status: Status
    selected: list[str]
    table: pd.DataFrame
    full: pd.DataFrame | None
    centred: pd.DataFrame
    full_centred: pd.DataFrame | None
    _effects: Effects
    inference: str
    details: dict[str, Any]
    term_tests: pd.DataFrame | None
    log_likelihood: float
    steps: pd.DataFrame
    screening: pd.DataFrame | None = None
    posterior: PosteriorTables | None = None
    path: pd.DataFrame | None = None
    tuning: pd.DataFrame | None = None
    by_size: pd.DataFrame | None = None

    @property
    def effects(self) -> pd.DataFrame:
        """The table for a paper, by variable: each ``contrast`` in each ``subgroup``.

        It has the columns of `table`, the same after ``crude_`` and ``full_``, and the ``rows`` and
        ``events`` of each level.
        """
        return self._effects.table

    @property
    def curves(self) -> pd.DataFrame:
        """For each spline or polynomial, the effect of each ``value`` ``versus`` the median."""
        return self._effects.curves

    @property
    def nonlinearity(self) -> pd.DataFrame:
        """For each of the `curves`, Wald's ``statistic``, ``df`` and ``p`` for a straight line."""
        return self._effects.nonlinearity

    @property
    def proportional_hazards(self) -> pd.DataFrame | None:
        """Cox: the ``statistic``, ``df`` and ``p`` of each term, and of all as ``GLOBAL``."""
        return self._survival.tests

    @property
    def baseline_hazard(self) -> pd.DataFrame | None:
        """Cox: the ``cumulative_hazard`` and ``survival`` by ``time``, at the mean predictor."""
        return None if (baseline := self._survival.baseline) is None else baseline.table()

    @property
    def notices(self) -> list[Notice]:
        return self.noted + drift_notices(self.proportional_hazards)

    @cached_property
    def model(self) -> FittedModel:
        """The model apart from its data."""
        survival = self._survival
        return FittedModel.of(self.dataset, survival.coef, survival.baseline, self.method.name)

    @cached_property
    def _survival(self) -> Survival:
        return Survival(self.dataset, self._effects.terms, self._effects.fitted.estimates.coef)

    def predict(
        self, frame: Source, *, time: Time | Sequence[float] | None = None, **options: Any
    ) -> pd.Series | pd.DataFrame:
        """Probabilities, means or rates, or for Cox risks by `time`. See `FittedModel.predict`."""
        return self.model.predict(frame, time=time, **options)

    def validate(
        self, frame: Source, *, horizon: float | None = None, **options: Any
    ) -> Validation:
        """How well the model predicts new data. See `FittedModel.validate`."""
        return self.model.validate(frame, horizon=horizon, **options)

    def save(self, path: str | PathLike) -> None:
        """Write the model as JSON, with no rows of data, for `jaxsel.load_model`."""
        self.model.save(path)

    @property
    def trace(self) -> pd.DataFrame | None:
        """The imputed values' ``mean`` and ``sd``, by ``imputation``, ``cycle`` and ``column``."""
        return self.dataset.trace

    @property
    def penalty(self) -> float | None:
        """The penalty of a penalised method, on the scale of glmnet's lambda."""
        return self.details.get("penalty")

    @property
    def stop(self) -> str | None:
        """Why a search ended."""
        return self.details.get("stop")

    @property
    def inclusion(self) -> pd.Series | None:
        """SSVS inclusion probabilities, by term."""
        return None if self.posterior is None else self.posterior.terms["inclusion"]

    @property
    def draws(self) -> dict[str, np.ndarray] | None:
        """SSVS draws of ``beta`` and ``gamma``, each chains x draws x p, in the data's units."""
        return None if self.posterior is None else self.posterior.draws

    @property
    def partners(self) -> dict[str, dict[str, float | str]]:
        """For each term inside an interaction, the values at which `centred` states it."""
        return self.dataset.partners if self.dataset.model.centre_products else {}

    def facts(self) -> dict[str, Any]:
        inclusion = {} if self.inclusion is None else {"inclusion": self.inclusion.to_dict()}
        names = ("stop", "partners", "effects", "curves", "nonlinearity", "proportional_hazards")
        return super().facts() | {name: getattr(self, name) for name in names} | inclusion

    def to_arviz(self) -> Any:
        """The SSVS draws as ArviZ holds them."""
        require(self.posterior, "Only SSVS has draws.")
        return self.posterior and self.posterior.to_arviz()


@takes_options
def fit(
    frame: Source,
    *,
    level: float = 0.95,
    seed: int = 0,
    per: Mapping[str, float] | None = None,
    **options: Unpack[AnalysisOptions],
) -> Result:
    """Fit the full model. Takes the options of `select`, less `method`."""
    return select_in(load_dataset(frame, seed, **options), Full(), level, per=per)


@takes_options
def select(
    frame: Source,
    *,
    method: Method | None = None,
    level: float = 0.95,
    seed: int = 0,
    per: Mapping[str, float] | None = None,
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
        Of the intervals; for SSVS, folds and imputations.
    per
        The units for which `Result.effects` are stated, such as ``{"age": 10}``.

    Raises
    ------
    DataError
        If the data cannot be analysed. Its `cause` and `columns` say why and where.
    """
    return select_in(load_dataset(frame, seed, **options), method or Backward(), level, seed, per)


def select_in(
    dataset: Dataset,
    method: Method,
    level: float = 0.95,
    seed: int = 0,
    per: Mapping[str, float] | None = None,
    search: Search | None = None,
) -> Result:
    """`select`, for data that have been loaded. A caller may have a program for the `search`."""
    layout, model, units = dataset.layout, dataset.model, checked_units(dataset, per)
    Task.of(method, layout, model, None, level)  # refuses, in the names of the real layout
    check_fits(method, layout, model, dataset.n_used)
    searches = [search or partial(select_alone, dataset, method, level, seed)]
    if method.selects and len(dataset.columns) < dataset.n_used:
        searches.append(partial(select_alone, dataset, Full(), level, seed))
    work, workers = partial(_run, dataset), dataset.hardware.workers
    alone = search is None and len(searches) == 1  # which then has a thread of its own anyway
    runs = map(work, searches) if alone else in_order(work, searches, workers)
    (found, restated), *others = runs
    estimates, status = found.estimates, Status(found.estimates.status)
    told: dict[str, Any] = {"steps": steps_table(None, layout, model.intercepts)}
    told |= account(found.history, found.summary, dataset, method)
    notices = status_notices(
        dataset, status, estimates.separating[model.intercepts :], told["steps"]
    )
    notices += told.pop("notices", [])

    in_model = found.selected[layout.arrays.of_column]
    shown = np.pad(in_model, (model.intercepts, 0), constant_values=True)

    def tables(first: Selection, second: Selection, shown: np.ndarray) -> list[pd.DataFrame]:
        own = [run.estimates for run in (first, second)[: 1 + (second is not first)]]
        made = [coefficient_table(dataset, e, level, shown | (e.coef != 0)) for e in own]
        return [made[0], made[-1].copy()]

    table, centred = tables(found, restated, shown)
    coef, full, full_centred, whole = estimates.coef, None, None, None
    if not method.selects:
        full, full_centred = (table, centred) if method.offered(layout).all() else (None, None)
    elif others and others[0][0].estimates.status in WITH_ESTIMATES:
        full, full_centred = tables(*others[0], np.ones_like(shown))
        table, centred = (
            table.join(full.add_prefix("full_")),
            centred.join(full_centred.add_prefix("full_")),
        )
        whole = Fitted.of(others[0][0], level)
        coef = np.where(full["coef"].isna() & (coef == 0), np.nan, coef)
    else:
        why = (
            Status(others[0][0].estimates.status).explanation
            if others
            else "It has too many terms."
        )
        notices.append(Notice("no_full_model", f"The full model is not shown. {why}"))

    inference = Inference(estimates.inference)
    by_likelihood = inference in (Inference.WALD, Inference.PROFILE)
    if method.selects and by_likelihood:
        notices.append(Notice("post_selection", _TOO_NARROW))
    settings = {"method": method.name, **method.options(), "level": level}
    settings |= {"per": units} if units else {}
    held = np.bincount(
        layout.arrays.of_column, np.nan_to_num(estimates.coef[model.intercepts :]) != 0
    )
    terms = [t for t, has in zip(layout.terms, found.selected | (held > 0), strict=True) if has]
    draws = told["posterior"].draws["beta"] if "posterior" in told else None
    return Result(
        dataset,
        [*dataset.notices, *alias_notices(dataset, coef), *notices],
        settings | ({"seed": seed} if method.random else {}),
        method,
        level,
        status,
        [term for term, chosen in zip(layout.terms, found.selected, strict=True) if chosen],
        table,
        full,
        centred,
        full_centred,
        Effects(dataset, terms, Fitted.of(found, level, draws), whole, units),
        inference.name.lower(),
        _details(dataset, method, found.summary),
        term_table(dataset, found.summary["term_tests"], inference == Inference.PROFILE)
        if by_likelihood
        else None,
        float(estimates.log_likelihood),
        **told,
    )


_TOO_NARROW = (
    "These intervals and p-values ignore the selection, so they are too narrow and too small. "
    "To state one term's effect, use the full model's interval. `stability` shows how much the "
    "selected model varies."
)


def _run(dataset: Dataset, search: Search) -> tuple[Selection, Selection]:
    """The selection with its coefficients, and the same with its effects in their place."""
    if (view := dataset.effects_view()) is None:
        return (found := search(None)), found
    return search(np.eye(len(view))), search(view)


def _details(dataset: Dataset, method: Method, summary: dict[str, Any]) -> dict[str, Any]:
    details: dict[str, Any] = {}
    for name, detail in method.details.items():
        values = summary[name].tolist()
        if detail.over == "terms":
            values = dict(zip(dataset.layout.terms, values, strict=True))
        details[name] = values if detail.codes is None else detail.codes(values).name.lower()
    return details
