"""Tables of coefficients and tests, from any method's estimates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.analysis.intervals import intervals, p_values
from jaxsel.data.dataset import Dataset
from jaxsel.models import Estimates
from jaxsel.models.significance import resolve_test


def coefficient_table(
    dataset: Dataset, estimates: Estimates, level: float, shown: Any = slice(None)
) -> pd.DataFrame:
    """A row for every column, or for those that are `shown`."""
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
    index = pd.Index(dataset.columns, name="column")[shown]
    return pd.DataFrame(np.column_stack(list(columns.values()))[shown], index, list(columns))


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
