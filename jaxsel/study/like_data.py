"""Scenarios made from a user's own data: its covariates resampled, and effects fitted to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.analysis.single import select_in
from jaxsel.data.dataset import INTERCEPT, Dataset, load_dataset
from jaxsel.data.reading import read_table
from jaxsel.errors import require, require_known
from jaxsel.options import ReadingOptions, declared
from jaxsel.selection import Fixed, Full
from jaxsel.simulate import Resampled
from jaxsel.simulate.population import OFFSET, STRATUM
from jaxsel.study import grids
from jaxsel.study.covariates import Covariates
from jaxsel.study.schema import DataKeys, ScenarioKeys, parse

_TRUE_BELOW = 0.05
_LEAST_FACTOR = 0.25
_OWN = "own"  # the distribution that the data's family finds in them
_NO_OUTCOME = "(no outcome)"
_NOT_IMITATED = {
    "cluster": "the fit does not say how the rows of a cluster depend on each other",
    "sampling_weights": "the weights do not say how the sample was drawn",
    "entry": "the fit does not say who would have lived to enter, or to have a later row",
}


def load(data: Any) -> Dataset:
    """The complete rows that a scenario's `data` table describes."""
    dataset = data if isinstance(data, Dataset) else _read(data)
    for role, lack in _NOT_IMITATED.items():
        require(
            not dataset.settings[role],
            f"Data with `{role}` cannot be imitated: {lack}. Use `stability`, or write a study.",
        )
    return dataset.spelt_out()


def _read(data: Any) -> Dataset:
    options: dict[str, Any] = dict(parse(DataKeys, data))
    reading = {name: options.pop(name) for name in declared(ReadingOptions)}
    table = read_table(options.pop("file"), **reading)
    if options["outcome"] is None:
        table.frame = table.frame.assign(**{_NO_OUTCOME: 0.0})
        options |= {"outcome": _NO_OUTCOME, "family": "linear"}
    return load_dataset(table, **options)


def resampled(dataset: Dataset) -> Covariates:
    """The rows of the design matrix, drawn with replacement. Matched sets stay as they are."""
    layout, data = dataset.layout, dataset.data
    variables = {
        term: [layout.columns[j] for j in members] for term, members in layout.terms.items()
    }
    table, names = np.asarray(data.x), layout.columns
    for name, values in ((STRATUM, data.strata), (OFFSET, data.offset)):
        if values is not None:
            table, names = np.column_stack([table, values]), (*names, name)
    return Covariates(Resampled(table, names, dataset.model.family.unit is not None), variables)


def completed(spec: Mapping[str, Any], keys: ScenarioKeys, dataset: Dataset) -> dict[str, Any]:
    """A scenario's table, over what its data imply."""
    implied: dict[str, Any] = {"sample": {"design": "cohort", "size": dataset.n_used}}
    whole = dataset.model.family.unit is not None
    require(
        not whole or (not keys.sample and isinstance(keys.prediction, bool)),
        "Matched sets are used as they are, so their size cannot be set.",
    )
    if isinstance(keys.effects, str):
        require_known("kind of effects", keys.effects, _FITS)
        own = keys.outcome.get("distribution") == _OWN
        implied |= _fitted(dataset, keys, own)
        spec = {
            key: value for key, value in spec.items() if key not in ("effects", *["outcome"] * own)
        }
    else:
        require(dataset.data.strata is None, "Strata need effects that are fitted to the data.")
    return grids.merge(implied, spec)


def _fitted(dataset: Dataset, keys: ScenarioKeys, own: bool) -> dict[str, Any]:
    """The scenario keys of a model that is fitted to the data."""
    family, data = dataset.model.family, dataset.data
    require(dataset.settings["outcome"] != _NO_OUTCOME, "Fitted effects need `data.outcome`.")
    dataset = replace(dataset, model=replace(dataset.model, robust=False, keep_separated=False))
    forced = [term for term in keys.forced if term in dataset.layout.terms]
    coef = _FITS[keys.effects](dataset, keys.true_terms, forced).dropna()
    effects, intercept = coef.drop(INTERCEPT, errors="ignore"), float(coef.get(INTERCEPT, 0.0))
    predictor = _predictor(dataset, effects)
    predictor = predictor if data.offset is None else predictor + data.offset
    intercept = intercept if family.has_intercept else -float(predictor.mean())
    found: dict[str, Any] = {"effects": effects.to_dict()}
    if family.censored and not own and data.strata is None and data.offset is None:  # exponential
        found["outcome"] = {"distribution": "weibull"}
        if censored := 1 - float(data.y.mean()):
            found["outcome"]["follow_up"], found["targets"] = [0.0, 1.0], {"censoring": censored}
    else:
        found["outcome"] = family.imitate(data, intercept + predictor, len(coef))
    found["outcome"]["intercept"] = intercept
    if not keys.outcome or own:
        found["analysis"] = {"family": family}
    return found


def _predictor(dataset: Dataset, coef: pd.Series) -> np.ndarray:
    return dataset.data.x @ coef.reindex(list(dataset.layout.columns)).fillna(0.0).to_numpy()


def _sparse(dataset: Dataset, true_terms: list[str] | None, forced: list[str]) -> pd.Series:
    """By default, the forced terms and those with p < 0.05 in the full model, with their parts."""
    layout = dataset.layout
    if true_terms is None:
        tests = select_in(dataset, Full()).term_tests
        assert tests is not None
        chosen = layout.mask([*tests.index[tests["p"] < _TRUE_BELOW], *forced])
        chosen |= layout.arrays.parts[chosen].any(axis=0)
        true_terms = [term for term, true in zip(layout.terms, chosen, strict=True) if true]
    return select_in(dataset, Fixed(true_terms)).table["coef"]


def _shrunken(dataset: Dataset, true_terms: list[str] | None, forced: list[str]) -> pd.Series:
    """The full model, less the part of its fit that chance explains (van Houwelingen's factor).

    That is a blend with the model of the forced terms alone, whose own effects so stay as large.
    """
    full = select_in(dataset, Full() if true_terms is None else Fixed(true_terms))
    least = select_in(dataset, Fixed(forced))
    assert full.term_tests is not None
    free = full.term_tests.drop(forced, errors="ignore")
    gain = 2 * (full.log_likelihood - least.log_likelihood)
    if "profile" in (full.inference, least.inference):  # the two penalties cannot be compared
        gain = free["statistic"].sum()
    factor = max(1 - free["df"].sum() / gain, _LEAST_FACTOR) if gain > 0 else _LEAST_FACTOR
    others = least.table["coef"].reindex(full.table.index, fill_value=0.0)
    return factor * full.table["coef"] + (1 - factor) * others


_FITS = {"fitted": _sparse, "shrunken": _shrunken}
