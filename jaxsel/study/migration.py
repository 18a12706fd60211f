"""Results of format 1, which has no intervals and no details."""

import numpy as np
from scipy.special import stdtrit

from jaxsel.models import Layout, Model
from jaxsel.selection import Method
from jaxsel.status import Status
from jaxsel.study.records import LEVEL, Label, Records
from jaxsel.study.scenario import Scenario
from jaxsel.study.variants import Variant


def upgraded(records: Records, rows: int, family: str) -> Records:
    """With the intervals by which that format's studies were scored: Wald's, for every method."""
    if "lower" in records:
        return records
    coef, se = records["coef"], records["se"]
    fitted = (~np.isnan(se)).sum(axis=1, keepdims=True)
    df = np.maximum(rows - fitted, 1) if family == "linear" else np.inf
    margin = stdtrit(df, (1 + LEVEL) / 2) * np.nan_to_num(se)
    return records | {"lower": coef - margin, "upper": coef + margin}


def reusable(
    found: dict[Label, Records], variants: list[Variant], scenario: Scenario
) -> dict[Label, Records]:
    """The stored results of `variants` that a run may go on from."""
    return {
        variant.label: upgraded(
            found[variant.label], scenario.design.size, scenario.model.family.name
        )
        for variant in variants
        if variant.label in found
        and not _outdated(found[variant.label], variant.method, scenario.layout, scenario.model)
    }


def _outdated(records: Records, method: Method, layout: Layout, model: Model) -> bool:
    """Whether computing these results now would give others, so that the two must not be mixed."""
    if "lower" in records:
        return False
    overflowed = not model.family.has_intercept and (records["status"] == Status.ALIASED).any()
    other_intervals = model.firth or method.name == "ssvs"
    screened = method.name == "ci" or method.options().get("screen") is not None
    centred = method.selects and method.centred(layout, model).any()
    return bool(overflowed or other_intervals or screened or centred)
