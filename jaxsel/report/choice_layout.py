"""How a penalty or a subset was chosen, in words and tables."""

import numpy as np
import pandas as pd

from jaxsel.analysis.single import Result
from jaxsel.report.document import Section, fixed, number

_SCORES = {"cv": "Cross-validated deviance", "aic": "AIC", "bic": "BIC"}


def score_name(result: Result) -> str:
    """What the ``score`` of a result's candidates is."""
    name = _SCORES[result.options["criterion"]]
    squares = result.dataset.model.family.dispersion.estimated
    return name.replace("deviance", "squared error") if squares else name


def choice_lines(result: Result) -> list[str]:
    """Lines to follow the selected terms."""
    details = result.details
    if result.penalty is not None:
        gamma = f", with gamma = {details['gamma']:.3g}" if "gamma" in details else ""
        shrunken = (
            "These estimates have no standard errors or intervals; `stability` resamples them."
        )
        return [f"Penalty: {number(result.penalty, 4)}{gamma}. {shrunken}"]
    if result.by_size is None:
        return []
    if details["exact"]:
        return [f"The search was exact, and fitted {details['models']:,} models."]
    return [f"NOT exact: the best of the first {details['models']:,} models. Raise `max_models`."]


def choice_sections(result: Result, most: int) -> list[Section]:
    """The candidates. A path is shown at about `most` penalties."""
    if (sizes := result.by_size) is not None:
        shown = sizes["score"].map(fixed(2)).to_frame(score_name(result))
        shown["terms"] = [
            (", ".join(terms) or "(none)") + "  <- selected" * (list(terms) == result.selected)
            for terms in sizes["terms"]
        ]
        title = "Best model of each size" + ("" if sizes["exact"].all() else ", of those met")
        return [Section(title, shown)]
    if (tuning := result.tuning) is None or "score" not in tuning:
        return []
    if "gamma" in tuning:
        tuning = tuning[tuning["gamma"] == result.details["gamma"]]
    chosen = tuning["penalty"] == result.penalty
    rows = tuning[chosen | (np.arange(len(tuning)) % -(-len(tuning) // most) == 0)]
    shown = pd.DataFrame(
        {
            "terms": rows["terms"].map(str),
            "% deviance explained": rows["deviance_explained"].map(fixed(1, 100)),
            score_name(result): rows["score"].map(lambda value: number(value, 5)),
        }
    )
    if "se" in rows:
        shown["SE"] = rows["se"].map(number)
    shown[""] = chosen.map({True: "<- selected", False: ""})
    shown.index = pd.Index(rows["penalty"].map(number), name="penalty")
    return [Section(f"Path ({len(rows)} of {len(tuning)} penalties)", shown)]
