"""Tables of coefficients: from a fitted model, or from posterior draws."""

import math
from itertools import compress
from statistics import NormalDist

import jax
import numpy as np
import pandas as pd

from jaxsel.analysis.jobs import Describe, Description, Predict
from jaxsel.batch.executor import map_replicates
from jaxsel.data.dataset import Dataset
from jaxsel.selection.classical import resolve_test

_RATIOS = {"logistic": "odds_ratio", "conditional_logistic": "odds_ratio", "cox": "hazard_ratio"}


def ratio_name(dataset: Dataset) -> str | None:
    """What exp(coefficient) is called in this family, if it means anything."""
    return _RATIOS.get(dataset.model.family.name)


def describe(dataset: Dataset, included: np.ndarray, level: float) -> Description:
    """Fit the model of a (T,) mask."""
    z = np.float64(NormalDist().inv_cdf((1 + level) / 2))
    stacked = map_replicates(
        Describe(dataset.specialised()),
        (dataset.layout.arrays, dataset.data, z),
        lambda _: included[None],
        1,
        dataset.hardware_for_one(),
    )
    return jax.tree.map(lambda values: values[0], stacked)


def apparent_performance(dataset: Dataset, coef: pd.Series) -> dict[str, float]:
    """How well coefficients, by column, predict the data that they came from."""
    values = coef.reindex(dataset.columns, fill_value=0.0).to_numpy()[None]
    job = Predict(dataset.specialised())
    measures = map_replicates(job, dataset.data, lambda _: values, 1, dataset.hardware_for_one())
    return {name: float(value[0]) for name, value in measures.items()}


def coefficient_table(dataset: Dataset, fitted: Description, level: float) -> pd.DataFrame:
    """A row for every column. Intervals are Wald, t in linear models, or Firth's profile ones."""
    coef, se = fitted.estimates.coef, fitted.estimates.se
    with np.errstate(all="ignore"):
        z = np.abs(coef / se)
    if fitted.profile is not None:
        lower, upper, z = fitted.profile[:, 0], fitted.profile[:, 1], np.sqrt(fitted.profile[:, 2])
    quantile = NormalDist().inv_cdf((1 + level) / 2)
    p = np.array([math.erfc(value / math.sqrt(2)) for value in z])
    if dataset.model.family.least_squares:
        from scipy.special import stdtr, stdtrit

        df = dataset.n_used - np.isfinite(se).sum()
        p, quantile = 2 * stdtr(df, -z), stdtrit(df, (1 + level) / 2)
    if fitted.profile is None:
        lower, upper = coef - quantile * se, coef + quantile * se
    return _table(dataset, coef=coef, se=se, p=p, lower=lower, upper=upper)


def posterior_table(
    dataset: Dataset, coef: np.ndarray, sd: np.ndarray, draws: np.ndarray, level: float
) -> pd.DataFrame:
    """Model-averaged effects with equal-tailed credible intervals, from draws (..., k)."""
    limits = np.quantile(draws.reshape(-1, len(coef)), [(1 - level) / 2, (1 + level) / 2], axis=0)
    lower, upper = np.where(np.isnan(sd), np.nan, limits)
    return _table(dataset, coef=coef, se=sd, p=np.full(len(coef), np.nan), lower=lower, upper=upper)


def term_table(dataset: Dataset, fitted: Description) -> pd.DataFrame:
    """The test of each whole term in the model."""
    columns = {"statistic": fitted.statistic, "df": fitted.df, "p": np.exp(fitted.log_p)}
    tested = fitted.df > 0
    index = pd.Index(list(compress(dataset.layout.terms, tested)), name="term", dtype=str)
    columns = {name: values[tested] for name, values in columns.items()}
    return pd.DataFrame({"test": [resolve_test(dataset.model, None)] * len(index)} | columns, index)


def _table(dataset: Dataset, **columns: np.ndarray) -> pd.DataFrame:
    if ratio := ratio_name(dataset):
        with np.errstate(over="ignore"):
            for name, source in {
                ratio: "coef",
                "ratio_lower": "lower",
                "ratio_upper": "upper",
            }.items():
                columns[name] = np.exp(columns[source])
                columns[name][: dataset.model.intercepts] = np.nan
    return pd.DataFrame(columns, pd.Index(dataset.columns, name="column"))
