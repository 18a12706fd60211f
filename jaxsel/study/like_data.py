"""Scenarios made from a user's own data: its covariates resampled, and effects fitted to it."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxsel.analysis.single import select_in
from jaxsel.data.dataset import INTERCEPT, Dataset, load_dataset
from jaxsel.data.reading import read_table
from jaxsel.errors import require
from jaxsel.options import ReadingOptions, declared
from jaxsel.selection import Fixed, Full
from jaxsel.simulate import Resampled
from jaxsel.study.covariates import Covariates
from jaxsel.study.schema import DataKeys, parse

_TRUE_BELOW = 0.05
_NO_OUTCOME = "(no outcome)"


def load(data: Any) -> Dataset:
    """The complete rows that a scenario's `data` table describes."""
    if isinstance(data, Dataset):
        return data
    options: dict[str, Any] = dict(parse(DataKeys, data))
    reading = {name: options.pop(name) for name in declared(ReadingOptions)}
    table = read_table(options.pop("file"), **reading)
    if options["outcome"] is None:
        table.frame = table.frame.assign(**{_NO_OUTCOME: 0.0})
        options |= {"outcome": _NO_OUTCOME, "family": "linear"}
    return load_dataset(table, **options)


def resampled(dataset: Dataset) -> Covariates:
    """The rows of the design matrix, drawn with replacement."""
    layout = dataset.layout
    variables = {
        term: [layout.columns[j] for j in members] for term, members in layout.terms.items()
    }
    return Covariates(Resampled(np.asarray(dataset.data.x), layout.columns), variables)


def fitted(dataset: Dataset, true_terms: list[str] | None, forced: list[str]) -> dict[str, Any]:
    """The scenario keys of the model with `true_terms`, fitted to the data.

    By default those are the forced terms and the ones with p < 0.05 in the full model, with their
    parts.
    """
    family, layout = dataset.model.family, dataset.layout
    require(dataset.settings["outcome"] != _NO_OUTCOME, "Fitted effects need `data.outcome`.")
    require(dataset.data.strata is None, "Effects cannot be fitted with strata or matched sets.")
    dataset = replace(dataset, model=replace(dataset.model, robust=False, keep_separated=False))
    if true_terms is None:
        tests = select_in(dataset, Full()).term_tests
        assert tests is not None
        chosen = layout.mask(
            [*tests.index[tests["p"] < _TRUE_BELOW], *set(forced) & set(layout.terms)]
        )
        chosen |= layout.arrays.parts[chosen].any(axis=0)
        true_terms = [term for term, true in zip(layout.terms, chosen, strict=True) if true]
    coef = select_in(dataset, Fixed(true_terms)).table["coef"].dropna()
    effects, intercept = coef.drop(INTERCEPT, errors="ignore"), float(coef.get(INTERCEPT, 0.0))
    predictor = dataset.data.x @ effects.reindex(list(layout.columns), fill_value=0.0).to_numpy()
    keys = family.imitate(dataset.data, intercept + predictor, len(coef))
    keys["outcome"]["intercept"] = intercept + keys["outcome"].get("intercept", 0.0)
    return {"effects": effects.to_dict(), **keys}
