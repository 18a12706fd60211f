"""The models among which a method chose, as tables: a penalised path, or a model of each size."""

import numpy as np
import pandas as pd

from jaxsel.data.dataset import Dataset
from jaxsel.data.notices import Notice
from jaxsel.selection.penalised.selector import PenaltyPath
from jaxsel.selection.subsets import BySize

_NEAR_PERFECT = 0.95
_SATURATED = (
    "This model fits the data almost exactly. With about as many columns as rows, AIC and BIC "
    "favour such a model whatever the truth: use cross-validation."
)
_UNFINISHED = (
    "The search for the best model of each size was not completed, so those in `by_size` are only "
    "the best that it met. Raise `max_models`."
)


def path_tables(path: PenaltyPath, dataset: Dataset, criterion: str | None) -> dict:
    """A result's `path`, `tuning` and notices."""
    penalties = path.penalties[: path.length]
    rows = np.flatnonzero(np.append(penalties[:-1] > penalties[1:], True))
    index = pd.Index(penalties[rows], name="penalty")
    tuning = pd.concat(
        pd.DataFrame(
            {"penalty": index, "gamma": gamma, "terms": path.terms[rows]}
            | {"deviance_explained": path.explained[rows], "score": score[rows], "se": se[rows]}
        )
        for gamma, score, se in zip(path.gammas, path.score, path.se, strict=True)
    ).reset_index(drop=True)
    absent = ["score"] * (criterion is None) + ["se"] * (criterion != "cv")
    absent += ["gamma"] * (path.gammas.tolist() == [1])
    notices = []
    crowded = path.terms[path.chosen] > dataset.n_used / 2
    if criterion in ("aic", "bic") and crowded and path.explained[path.chosen] > _NEAR_PERFECT:
        notices.append(Notice("saturated", _SATURATED))
    return {
        "path": pd.DataFrame(path.coef[rows], index, pd.Index(dataset.columns, name="column")),
        "tuning": tuning.drop(columns=absent),
        "notices": notices,
    }


def size_tables(sizes: BySize, dataset: Dataset) -> dict:
    """A result's `by_size` and notices."""
    names, known = np.array(list(dataset.layout.terms), object), ~np.isnan(sizes.log_likelihood)
    columns = {
        "terms": [tuple(names[included]) for included in sizes.included],
        "df": sizes.df.astype(int),
        "log_likelihood": sizes.log_likelihood,
        "score": sizes.score,
        "exact": bool(sizes.exact),
    }
    table = pd.DataFrame(columns).rename_axis("size")[known]
    return {"by_size": table, "notices": [] if sizes.exact else [Notice("by_size", _UNFINISHED)]}
