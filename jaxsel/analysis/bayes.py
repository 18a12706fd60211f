"""What an SSVS run adds to a result."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxsel.analysis.history import draws_of
from jaxsel.data.dataset import Dataset
from jaxsel.models import Layout
from jaxsel.selection import SSVS
from jaxsel.selection.ssvs.draws import Draws


@dataclass(frozen=True)
class PosteriorTables:
    """The posterior of one data set.

    Attributes
    ----------
    terms
        By term: ``inclusion``, its ``mcse``, ``ess`` and ``rhat``, the ``prior`` probability and
        the ``bayes_factor``, which is infinite for a term that no draw left out.
    columns
        By column: the ``mcse``, ``ess`` and ``rhat`` of the coefficient.
    models
        The models visited, the most probable first.
    draws
        ``beta`` (chains, draws, columns) and ``gamma`` (chains, draws, terms). A long run is
        thinned here; the probabilities and diagnostics use all `n_draws`.
    """

    terms: pd.DataFrame
    columns: pd.DataFrame
    models: pd.DataFrame
    draws: dict[str, np.ndarray]
    n_draws: int
    acceptance: float

    @classmethod
    def of(cls, kept: Draws, summary: dict[str, Any], dataset: Dataset, method: SSVS) -> Self:
        """From the draws and the summary of one run."""
        layout, draws = dataset.layout, draws_of(kept, dataset.model.intercepts)
        inclusion, prior = summary["inclusion"].clip(0, 1), _prior_inclusion(method, layout)
        with np.errstate(all="ignore"):
            factor = inclusion / (1 - inclusion) * (1 - prior) / prior
        checks = ("mcse", "ess", "rhat")
        by_term = {"inclusion": inclusion, "prior": prior, "bayes_factor": factor}
        by_term |= {name: summary[f"inclusion_{name}"] for name in checks}
        by_column = {name: summary[f"coef_{name}"] for name in checks}
        models = model_frequencies(draws["gamma"].reshape(-1, len(inclusion)), list(layout.terms))
        return cls(
            pd.DataFrame(by_term, pd.Index(list(layout.terms), name="term")),
            pd.DataFrame(by_column, pd.Index(layout.columns, name="column")),
            models.drop(columns="count").rename(columns={"frequency": "probability"}),
            draws,
            int(summary["draws"]),
            float(summary["acceptance"]),
        )

    def to_arviz(self) -> Any:
        """The draws as ArviZ holds them. Needs the ``arviz`` extra."""
        import arviz

        posterior = {"beta": self.draws["beta"], "gamma": self.draws["gamma"].astype(float)}
        labels: dict[str, Any] = {
            "coords": {"column": list(self.columns.index), "term": list(self.terms.index)},
            "dims": {"beta": ["column"], "gamma": ["term"]},
        }
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior, **labels)
        return arviz.from_dict({"posterior": posterior}, **labels)


def model_frequencies(selected: np.ndarray, terms: list[str]) -> pd.DataFrame:
    """The distinct rows of `selected` (draws, T), the commonest first."""
    names = np.array(terms, object)
    counts = Counter(row.tobytes() for row in np.ascontiguousarray(selected, bool)).most_common()
    models = [tuple(names[np.frombuffer(row, bool)]) for row, _ in counts]
    table = pd.DataFrame({"terms": models, "size": [len(model) for model in models]})
    table["count"] = [count for _, count in counts]
    table["frequency"] = table["count"] / len(selected)
    table["cumulative"] = table["frequency"].cumsum()
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))


def _prior_inclusion(method: SSVS, layout: Layout) -> np.ndarray:
    """Each term's marginal prior probability. Under heredity it needs its free parts as well."""
    prior = method.prior(layout)
    w, parts = prior.indicators.w * prior.offered, prior.indicators.parts
    free = (w > 0) & (w < 1)
    needed = (np.eye(len(w), dtype=bool) | (False if parts is None else parts)) & free
    if method.w_beta is None:
        joint = np.where(needed, w, 1.0).prod(axis=1)
    else:
        (a, b), j = method.w_beta, np.arange(len(w))
        joint = np.cumprod((a + j) / (a + b + j))[needed.sum(axis=1) - 1]
    return np.where(free, joint, w)
