"""A model from the options of the public calls."""

from typing import Any, get_args

import numpy as np

from jaxsel.errors import DataError, require, unknown
from jaxsel.models.data import Data
from jaxsel.models.families import FAMILIES, ConditionalLogistic, Cox, Family, Ties
from jaxsel.models.problem import Model


def make_model(
    family: str | Family = "logistic",
    ties: Ties | None = None,
    intercept: bool = True,
    firth: bool = False,
    robust: bool = False,
    on_separation: str = "stop",
    centre_products: bool = True,
) -> Model:
    """A model from the options of the public calls."""
    ties = ties or "efron"
    require(ties in get_args(Ties), unknown("ties", ties, get_args(Ties)))
    choices = ("stop", "continue")
    require(on_separation in choices, unknown("on_separation", on_separation, choices))
    if not isinstance(family, Family):
        require(family in FAMILIES, unknown("family", family, FAMILIES))
        family = Cox(ties) if family == "cox" else FAMILIES[family]()
    require(
        not (firth and family.least_squares), "Firth's penalty does not apply to linear models."
    )
    require(not (firth and robust), "Choose `firth` or `robust`: they cannot be combined.")
    intercept = bool(intercept) or not family.has_intercept
    return Model(family, intercept, bool(firth), bool(robust), on_separation == "continue")


def specialise(family: Family, batch: Data) -> Family:
    """The family with what the data say about it: the cases in a set, and whether times tie."""
    if isinstance(family, Cox):
        times = np.sort(np.where(batch.y == 1, batch.time, np.nan), axis=1)
        return family if (times[:, 1:] == times[:, :-1]).any() else Cox("none")
    if isinstance(family, ConditionalLogistic):
        sets = batch.strata + (int(batch.strata.max()) + 1) * np.arange(len(batch.y))[:, None]
        used = np.ones(sets.shape, bool) if batch.weights is None else batch.weights > 0
        if batch.weights is not None:
            _, first, member = np.unique(sets[used], return_index=True, return_inverse=True)
            if (batch.weights[used] != batch.weights[used][first][member]).any():
                raise DataError("The rows of a matched set must share one weight.", "weights")
        cases = np.unique(sets[used & (batch.y == 1)], return_counts=True)[1]
        return ConditionalLogistic(int(cases.max(initial=1)))
    return family


def check_roles(family: Family, time: Any, strata: Any) -> None:
    """Refuse times or strata that the family lacks or cannot use."""
    if isinstance(family, Cox):
        require(time is not None, "The Cox family needs `time`.")
    elif family.name in FAMILIES:
        require(time is None, f'`time` is for family="cox", not for the {family.name} family.')
        matched = isinstance(family, ConditionalLogistic)
        require(strata is not None or not matched, "Give the matched sets as `strata`.")
        require(strata is None or matched, f"The {family.name} family takes no `strata`.")
