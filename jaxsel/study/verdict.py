"""Which method is best for each aim, and which cannot be told from it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsel.study.display import method_name, rows_of
from jaxsel.study.records import LEVEL, Outline

_Z = 1.96
_MOST_EXPOSURES = 3
_COLUMNS = ["aim", "measure", "scenario", "best", "value", "mcse", "as_good", "note"]


class _Question(NamedTuple):
    aim: str
    measure: str
    ideal: float
    paired: str  # the statistic whose paired differences tell two methods apart


def verdict(result: Any) -> pd.DataFrame:
    """`as_good` lists the methods within 1.96 paired errors of the best.

    `truths_disagree` marks a measure for which no method is that good in every scenario.
    """
    rows = [
        row
        for outline in result.manifest.scenarios
        for question in _questions(outline, result)
        if (row := _answer(result, outline, question))
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    order = pd.factorize(table["measure"])[0]
    table = table.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)
    good = pd.Series(
        [{best, *others} for best, others in zip(table["best"], table["as_good"], strict=True)],
        dtype=object,
    )
    disagree = good.groupby(table["measure"]).apply(lambda sets: not set.intersection(*sets))
    return table.assign(truths_disagree=table["measure"].map(disagree).astype(bool))


def _questions(outline: Outline, result: Any) -> Iterator[_Question]:
    forced = [
        c for c, t in zip(outline.columns, outline.term_of_column, strict=True) if outline.forced[t]
    ]
    for column in forced[:_MOST_EXPOSURES]:
        aim = f"effect of {column}"
        yield _Question(aim, f"bias:{column}", 0, "bias")
        yield _Question(aim, f"rmse:{column}", 0, "squared_error")
        yield _Question(aim, f"coverage:{column}", LEVEL, "coverage")
    if "prediction_predictor_error" in (outline.measures or ()):
        yield _Question("prediction", "prediction_predictor_error", 0, "prediction_predictor_error")
    own = result.summary[result.summary["scenario"] == outline.name]
    if (own["statistic"] == "false_positive_rate").any():  # otherwise the full model must win
        yield _Question("finding the true terms", "avg_correct", 100, "avg_correct")


def _answer(result: Any, outline: Outline, question: _Question) -> list | None:
    rows = rows_of(result, question.measure)
    rows = (
        rows[rows["scenario"] == outline.name]
        .dropna(subset="value")
        .set_index(["method", "setting"])
    )
    if rows.empty:
        return None
    off = rows["value"] - question.ideal
    best, term = off.abs().idxmin(), question.measure.partition(":")[2]
    pairs = result.estimate_differences if term else result.differences
    pairs = pairs[(pairs["scenario"] == outline.name) & (pairs["statistic"] == question.paired)]
    gaps = {}
    for pair in (pairs[pairs["term"] == term] if term else pairs).itertuples():
        first, second = (pair.method, pair.setting), (pair.other_method, pair.other_setting)
        if best in (first, second):
            gaps[second if first == best else first] = abs(pair.value), pair.mcse

    def as_good(label: tuple[str, str]) -> bool:
        gap, error = (
            abs(off[label]) - abs(off[best]),
            np.hypot(rows["mcse"][label], rows["mcse"][best]),
        )
        if off[label] * off[best] >= 0 and label in gaps:  # on one side, pairing cancels the noise
            gap, error = gaps[label]
        return bool(gap <= _Z * error + 1e-12)

    note = ""
    if question.paired == "coverage" and (rows["value"] + _Z * rows["mcse"] < LEVEL).all():
        low, high = 100 * rows["value"].min(), 100 * rows["value"].max()
        note = f"No method's 95% intervals for {term} cover: they reach {low:.0f} to {high:.0f}%."
    others = [method_name(label) for label in rows.index if label != best and as_good(label)]
    found = rows["value"][best], rows["mcse"][best]
    return [question.aim, question.measure, outline.name, method_name(best), *found, others, note]
