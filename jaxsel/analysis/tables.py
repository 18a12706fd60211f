"""Tables of coefficients and tests, from any method's estimates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxsel.analysis.intervals import intervals, p_values
from jaxsel.analysis.jobs import Predict
from jaxsel.batch.executor import map_replicates
from jaxsel.batch.padding import may_pad, padded_alone, rows_for_one
from jaxsel.data.dataset import Dataset
from jaxsel.models import Estimates
from jaxsel.models.significance import resolve_test


def apparent_performance(dataset: Dataset, coef: pd.Series) -> dict[str, float]:
    """How well coefficients, by column, predict the data that they came from."""
    values = coef.reindex(dataset.columns, fill_value=0.0).to_numpy()[None]
    job = Predict(dataset.specialised())
    rows = rows_for_one(*dataset.data.x.shape) if may_pad(job.model) else None
    data = padded_alone(dataset.data, rows)
    measures = map_replicates(job, data, lambda _: values, 1, dataset.hardware_for_one())
    return {name: float(value[0]) for name, value in measures.items()}


def coefficient_table(dataset: Dataset, estimates: Estimates, level: float) -> pd.DataFrame:
    """A row for every column."""
    lower, upper = intervals(estimates, level)
    columns = {"coef": estimates.coef, "se": estimates.se, "p": p_values(estimates)}
    columns |= {"lower": lower, "upper": upper}
    if estimates.pooling is not None:
        columns |= dict(zip(("df", "missing_information"), estimates.pooling, strict=True))
    if ratio := dataset.model.family.ratio:
        with np.errstate(over="ignore"):
            ratios = np.exp([estimates.coef, lower, upper])
        ratios[:, : dataset.model.intercepts] = np.nan
        columns |= dict(zip((ratio, "ratio_lower", "ratio_upper"), ratios, strict=True))
    return pd.DataFrame(columns, pd.Index(dataset.columns, name="column"))


def term_table(dataset: Dataset, tests: Mapping[str, np.ndarray], penalised: bool) -> pd.DataFrame:
    """The test of each whole term in the model."""
    columns = {"statistic": tests["statistic"], "df": tests["df"], "p": np.exp(tests["log_p"])}
    tested = tests["df"] > 0
    index = pd.Index(np.array(list(dataset.layout.terms), object)[tested], name="term", dtype=str)
    columns = {name: values[tested] for name, values in columns.items()}
    return pd.DataFrame(
        {"test": [resolve_test(replace(dataset.model, firth=penalised), None)] * len(index)}
        | columns,
        index,
    )
