"""What one replicate adds to each measure (Morris, White and Crowther, 2019).

Arrays are (replicates, methods, ...), and NaN is missing.
"""

import numpy as np

from jaxsel.study.records import MEASURE, Outline, Records
from jaxsel.study.truth import Truth

#: The measures of whole models that are 0 or 1 in each replicate.
PROPORTIONS = ("true_model_rate", "biased", "correct", "inflated")


def by_model(
    found: Records, outline: Outline, truth: Truth, coef: np.ndarray, terms: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Measures of whole models, given the true `coef` and `terms` in these replicates."""
    selected, free = found["selected"], ~np.array(outline.forced)
    known = 1.0 if terms is not None else np.nan
    true, noise = (free, free) if terms is None else (terms & free, ~terms & free)
    hits, false = (known * (selected & kind).sum(axis=2) for kind in (true, noise))
    trues, noises = true.sum(axis=-1), noise.sum(axis=-1)
    wrong = trues - hits + false
    values = {}
    if free.any():
        values["avg_correct"] = 100 - 100 * wrong / free.sum()
        values["avg_incorrect"] = 100 * wrong / free.sum()
    if noise.any() or outline.drawn:
        values["avg_false_positive"] = 100 * false / noises
        values["false_positive_rate"] = false / noises
    if true.any() or outline.drawn:
        values["true_positive_rate"] = hits / trues
    values["false_discovery_rate"] = false / np.maximum(hits + false, 1)
    values["true_model_rate"] = known * (wrong == 0)
    values["mean_size"] = selected.sum(axis=2)
    values["squared_error"] = ((found["coef"][..., outline.has_intercept :] - coef) ** 2).sum(
        axis=2
    )
    if truth.benchmark is not None:
        wanted, usable = (found[name][:, [truth.benchmark]] for name in ("selected", "usable"))
        lacks, same = (wanted & ~selected).any(axis=2), (wanted == selected).all(axis=2)
        kinds = {"biased": lacks, "correct": same, "inflated": ~lacks & ~same}
        values |= {name: np.where(usable, kind, np.nan) for name, kind in kinds.items()}
    others = (name for name in found if name.startswith(("prediction_", MEASURE)))
    return values | {name.removeprefix(MEASURE): found[name] for name in others}


def by_column(
    found: Records, outline: Outline, truth: Truth, true: np.ndarray
) -> dict[str, np.ndarray]:
    """What the measures of each coefficient are made of, given the `true` ones."""
    coef, se, lower, upper = (
        found[name][..., outline.has_intercept :] for name in ("coef", "se", "lower", "upper")
    )
    known, selected = ~np.isnan(lower), found["selected"][..., outline.term_of_column]
    error = coef - true
    covers = np.where(known & ~np.isnan(true), (lower <= true) & (true <= upper), np.nan)
    values = {
        "coef": coef,
        "error": error,
        "covers": covers,
        "rejects": np.where(known, selected & ((lower > 0) | (upper < 0)), np.nan),
        "width": upper - lower,
    }
    values |= {
        f"{k}_selected": np.where(selected, v, np.nan) for k, v in values.items() if k != "rejects"
    }
    values["variance_selected"] = np.where(selected, se**2, np.nan)
    if truth.benchmark is not None:  # paired with the benchmark, the bias has a smaller error
        values["paired"] = np.where(truth.benchmarked, coef - coef[:, [truth.benchmark]], error)
    if "resampled" in found:
        values["resampled"] = found["resampled"][..., outline.term_of_column]
    return values
