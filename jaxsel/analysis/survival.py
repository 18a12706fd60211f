"""The baseline hazard of a model of survival, and the test of its proportional hazards."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jax import Array
from scipy.special import chdtrc

from jaxsel.analysis.alone import compute_alone, room_for_one
from jaxsel.analysis.baseline import Baseline, Steps
from jaxsel.analysis.kaplan_meier import KaplanMeier
from jaxsel.data.dataset import Dataset
from jaxsel.data.notices import Notice, listing
from jaxsel.models import Data, Model
from jaxsel.models.hazards import Hazards, hazards

GLOBAL = "GLOBAL"
_LEVEL = 0.05
_DEPENDENT = 1e-10


@dataclass(frozen=True)
class _FindHazards:
    model: Model

    def __call__(self, data: Data, one: tuple[Array, Array]) -> Hazards | None:
        return hazards(data, self.model, *one)


@dataclass(frozen=True)
class Survival:
    """For a model with `terms` and `coef`. Each is None unless the family has risk sets."""

    dataset: Dataset
    terms: Collection[str]
    coef: np.ndarray

    @cached_property
    def baseline(self) -> Baseline | None:
        """For each stratum, the cumulative hazard at the mean predictor."""
        return _baseline(self._hazards) if self._hazards else None

    @cached_property
    def tests(self) -> pd.DataFrame | None:
        """Of proportional hazards. Over imputations, the medians (Eekhout and others, 2017)."""
        each = [_tests(dataset, found, self.coef, self.terms) for dataset, found in self._hazards]
        if len(each) < 2:
            return next(iter(each), None)
        return pd.concat(each).groupby("term", sort=False).median().astype({"df": int})

    @cached_property
    def _hazards(self) -> list[tuple[Dataset, Hazards]]:
        parts = self.dataset.completions() if self.dataset.model.family.censored else []
        return [(dataset, _hazards(dataset, self.coef)) for dataset in parts]


def _hazards(dataset: Dataset, coef: np.ndarray) -> Hazards:
    """Time is on the scale of 2 less the Kaplan-Meier curve, which no late event dominates."""
    data = dataset.data
    copies = data.counts()
    room, job = room_for_one(dataset), _FindHazards(dataset.specialised())
    padded = room.alone(data)
    g = 2 - KaplanMeier.of(data.time, data.y, copies, data.entry).before(padded.time)
    return compute_alone(dataset, job, padded, (room.wider(coef), g))


def _baseline(parts: list[tuple[Dataset, Hazards]]) -> Baseline:
    """The mean over imputations, if there are several."""
    (dataset, first), curves = parts[0], {}
    y, time = (np.array([getattr(one.data, role) for one, _ in parts]) for role in ("y", "time"))
    steps = np.array([own.steps * np.exp(first.centre - own.centre) for _, own in parts])
    strata = np.zeros(y.shape[1], int) if dataset.data.strata is None else dataset.data.strata
    for rows in pd.Series(strata).groupby(strata).indices.values():
        events = y[:, rows] > 0
        times, place = np.unique(time[:, rows][events], return_inverse=True)
        hazard = np.bincount(place, steps[:, rows][events], len(times)).cumsum() / len(parts)
        key = tuple(int(variable.values[rows[0]]) for variable in dataset.strata)
        curves[key] = Steps(times, hazard, float(time[:, rows].max()))
    columns = [one.without_rows(list(range(len(one.codes)))) for one in dataset.strata]
    return Baseline(float(first.centre), tuple(columns), curves)


def _tests(
    dataset: Dataset, found: Hazards, coef: np.ndarray, terms: Collection[str]
) -> pd.DataFrame:
    """Grambsch and Therneau's score test of each term times g(t), and of all together.

    The score is freed of that of the coefficients themselves, which is zero unless they were
    shrunk.
    """
    own = {term: [j for j in dataset.layout.terms[term] if coef[j] == coef[j]] for term in terms}
    own = {term: columns for term, columns in own.items() if columns}
    inside = [j for columns in own.values() for j in columns]
    scale = np.sqrt(np.diag(found.information[0])[inside])
    scale = np.where(scale > 0, scale, np.inf)
    score, drift, _ = found.scores[:, inside] / scale
    plain, mixed, second = found.information[:, inside][..., inside] / np.outer(scale, scale)
    share = mixed @ np.linalg.pinv(plain, rcond=_DEPENDENT, hermitian=True)
    drift, spread = drift - share @ score, second - share @ mixed

    def test(columns: list[int]) -> tuple[float, int, float]:
        places = np.flatnonzero(np.isin(inside, columns))
        sizes, axes = np.linalg.eigh(spread[np.ix_(places, places)])
        kept = sizes > _DEPENDENT
        statistic, df = (
            float(((drift[places] @ axes[:, kept]) ** 2 / sizes[kept]).sum()),
            kept.sum(),
        )
        return (statistic, int(df), float(chdtrc(df, statistic))) if df else (np.nan, 0, np.nan)

    tested = [*own.items(), (GLOBAL, inside)] if inside else []
    index = pd.Index([name for name, _ in tested], name="term")
    return pd.DataFrame([test(columns) for _, columns in tested], index, ["statistic", "df", "p"])


def drift_notices(tests: pd.DataFrame | None) -> list[Notice]:
    """Speak up if the global test fails, or a term's does after allowing for their number."""
    if tests is None or not len(tests):
        return []
    overall, p = tests["p"].iloc[-1], tests["p"].iloc[:-1]
    if not (overall < _LEVEL or p.min() < _LEVEL / len(p)):
        return []
    terms = tuple(p[p < _LEVEL].sort_values().index)
    message = (
        f"Hazards may not be proportional{f' for {listing(terms)}' if terms else ''} (all terms "
        f"together: p = {overall:.2g}), so a hazard ratio is an average over the follow-up. See "
        "`proportional_hazards`, and consider strata or a shorter follow-up."
    )
    return [Notice("non_proportional_hazards", message, terms)]
