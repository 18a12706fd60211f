"""Per-replicate results, and the outline of a scenario that is needed to read them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsel.analysis.intervals import intervals
from jaxsel.models import Inference, Model
from jaxsel.selection import Method, Selection

#: Of the intervals that a study scores.
LEVEL = 0.95
#: Begins the name of a method's detail that is an amount. One that is a code has its own name.
DETAIL = "detail_"
#: Begins the name of a measure that a scenario asked for.
MEASURE = "measure_"
#: A method and its setting.
Label = tuple[str, str]
#: One method's arrays, a row for each replicate: status, usable, selected (T); coef, se, lower
#: and upper (k); any measures of prediction; and the method's details.
Records = dict[str, np.ndarray]


@dataclass(frozen=True)
class Outline:
    """What the tables need to know about a scenario. It is stored in the manifest."""

    name: str
    title: str
    parameters: dict[str, Any]
    fingerprint: str
    n: int
    family: str
    has_intercept: bool
    terms: list[str]
    forced: list[bool]
    columns: list[str]
    term_of_column: list[int]
    effects: list[float]
    constants: dict[str, float]
    methods: list[dict[str, Any]]  # method, setting, parameters and fingerprint
    centre_products: bool = False
    base: str = ""
    measures: list[str] | None = None  # of prediction, and the scenario's own; None in format 1
    estimands: list[float | None] | None = None  # by column, where one is stated
    applies: list[bool] | None = None  # by column, whether its effect can serve as a truth
    true_terms: list[bool] | None = None  # if they are stated
    terms_apply: bool = True  # whether the terms with an effect can serve as the true ones
    drawn: bool = False  # whether each replicate has `effects` of its own

    @property
    def labels(self) -> list[Label]:
        """Of the methods, in order."""
        return [(method["method"], method["setting"]) for method in self.methods]


def records_of(
    found: Selection, measures: dict[str, np.ndarray], method: Method, model: Model
) -> Records:
    """What is kept of a method's selections. A column that it left out has the interval [0, 0]."""
    estimates = found.estimates
    infers = (estimates.inference != Inference.NONE)[:, None]
    left_out = infers & (estimates.coef == 0) & np.isnan(estimates.se)
    lower, upper = (np.where(left_out & np.isnan(a), 0.0, a) for a in intervals(estimates, LEVEL))
    return {
        "status": estimates.status,
        "usable": model.usable(estimates.status),
        "selected": found.selected,
        "coef": estimates.coef,
        "se": estimates.se,
        "lower": lower,
        "upper": upper,
        **{f"prediction_{name}": values for name, values in measures.items()},
        **({"resampled": found.summary["resampled"]} if "resampled" in found.summary else {}),
        **{
            (DETAIL if detail.codes is None else "") + name: found.summary[name].astype(float)
            for name, detail in method.details.items()
        },
    }


def join(parts: Sequence[dict[Label, Records]]) -> dict[Label, Records]:
    """Consecutive ranges of replicates as one. A detail that some of them lack is missing there."""

    def joined(pieces: list[Records]) -> Records:
        like = {name: values for records in pieces for name, values in records.items()}
        return {
            name: np.concatenate(
                [
                    records[name]
                    if name in records
                    else np.full((len(records["status"]), *values.shape[1:]), np.nan)
                    for records in pieces
                ]
            )
            for name, values in like.items()
        }

    return {label: joined([part[label] for part in parts]) for label in parts[0]}


def rows(part: dict[Label, Records], start: int, stop: int | None) -> dict[Label, Records]:
    """Some of the replicates, by position."""
    return {k: {name: a[start:stop] for name, a in records.items()} for k, records in part.items()}


def count(part: dict[Label, Records]) -> int:
    """The number of replicates."""
    return len(next(iter(part.values()))["status"])


def in_blocks(parts: Iterable[dict[Label, Records]], size: int) -> Iterator[dict[Label, Records]]:
    """The same replicates in blocks of `size`, so that sums do not depend on how they arrived."""
    waiting: list[dict[Label, Records]] = []
    for part in parts:
        waiting.append(part)
        if (total := sum(map(count, waiting))) >= size:
            whole, end = join(waiting), total - total % size
            yield from (rows(whole, start, start + size) for start in range(0, end, size))
            waiting = [rows(whole, end, None)] if end < total else []
    if waiting:
        yield join(waiting)
